"""Grids of runs: planning them, and running them here or on a cluster."""
