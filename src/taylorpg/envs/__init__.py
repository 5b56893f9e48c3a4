"""Tasks: making them, their spaces as flat arrays, and stepping many at once."""
