"""Networks, rollout collection, the PPO and TRPO updates, and one training loop.

Only `learn.update` loads JAX. Workers and saved agents run on NumPy.
"""
