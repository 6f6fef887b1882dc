"""What people see: terminal output, windows and GIFs. Nothing here imports JAX."""
