"""Parsing and printing. Each command loads what it needs only when it runs."""
