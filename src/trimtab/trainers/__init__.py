"""Records other trainers' runs for the doctor. Nothing here imports JAX."""
