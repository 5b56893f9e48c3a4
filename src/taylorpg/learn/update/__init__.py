"""From a rollout to better networks, in JAX."""
