"""Processes, signals and the limits of this machine. Nothing here knows of tasks or learning."""
