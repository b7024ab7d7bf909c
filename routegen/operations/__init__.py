"""Acting on a running fabric through its OpenSM."""
