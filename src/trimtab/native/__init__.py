"""Compiles small JAX programs for the CPU, where XLA spends its time between operations.

The way leads from `graph` through `lowering`, `schedule` and `assembly` to `machine`.
"""
