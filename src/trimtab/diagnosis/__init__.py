"""The doctor: pure functions over a run's record, in NumPy. Nothing here imports JAX."""
