"""Analytical models of networks: latency and saturation without simulating."""
