"""Playing any controller on whole episodes, to score it, compare it or see what it does."""
