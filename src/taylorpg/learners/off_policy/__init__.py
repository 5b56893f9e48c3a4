"""Learning from a replay of all the steps so far."""
