"""Routing for jobs: a stage that changes only the LFT entries of the jobs' LIDs, in one safe step.

It follows any engine. `annealing` spreads the rounds of all collectives, `ejection` then gives each ring's flows cables
of their own, and `stage` restores the balance with the entries that no job uses. `fitting` runs the three.
Flows move by `paths`, which keeps the turns of old and new entries together free of cycles.

Routing for the jobs that run is due to Domke and Hoefler, "Scheduling-aware routing for supercomputers", SC 2016.
"""
