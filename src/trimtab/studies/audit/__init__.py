"""Asks whether a reward pays for what the user wants."""
