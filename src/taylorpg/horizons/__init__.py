"""How far to look: the evidence that rollouts give, and the choice that follows from it. It sees no network."""
