"""Grids of runs, the tabular experiments, statistics, plots and reports."""
