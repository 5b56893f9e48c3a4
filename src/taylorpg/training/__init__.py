"""The training loop, and the calls that start, resume and evaluate a run."""
