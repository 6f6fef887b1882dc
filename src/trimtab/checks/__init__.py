"""Probes of an environment before training. Nothing here imports JAX."""
