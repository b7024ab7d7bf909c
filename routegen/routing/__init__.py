"""The `Routing` type, and the destination trees, traffic and link loads that engines and figures share."""
