"""PPO and TRPO. `ppo.py` has one whole update."""
