"""The run folder: its manifest, record, checkpoints and policy. Nothing here imports JAX."""
