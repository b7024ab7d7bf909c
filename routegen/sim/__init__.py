"""The flit-level simulator.

`sweep.simulate` is the way in. A `network` says how switches are cabled and routed, and a `workload` what hosts send.
`run` makes one `simulator` of them for each load, whose compiled loop is in `kernel`, and turns its `deliveries` into
`results`.
"""
