"""Networks, action distributions and input scaling, on NumPy and JAX alike."""
