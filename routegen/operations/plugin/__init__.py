"""The routing engine that OpenSM loads, how it is built, and the service's end of its socket."""
