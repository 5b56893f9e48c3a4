"""Rollouts, from this process or from workers. Nothing here loads JAX."""
