"""Demonstrations: reading and writing them, and cloning a policy from them."""
