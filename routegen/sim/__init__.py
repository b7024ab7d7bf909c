"""The flit-level simulator."""
