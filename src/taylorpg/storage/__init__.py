"""Run and study folders, their formats and migrations. Nothing here knows an algorithm."""
