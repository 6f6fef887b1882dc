"""The built-in tasks. Importing this package imports neither Gymnasium nor NumPy."""
