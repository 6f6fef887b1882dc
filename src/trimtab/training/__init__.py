"""The training loop, its two collectors, workers and evaluation."""
