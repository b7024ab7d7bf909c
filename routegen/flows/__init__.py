"""Traffic on destination trees: the load and shortest-path kernels that engines and figures share."""
