"""Policies and critics, the scaling of their inputs, and the saved agent. Only `modules` loads JAX."""
