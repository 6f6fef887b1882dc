"""A JAX plug-in that offers a second CPU client as the GPU, and notes each time it is opened."""

import os

from jax._src.xla_bridge import make_cpu_client
from jax.extend.backend import register_backend_factory


def _open():
    with open("opened.txt", "a") as log:
        print(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"), file=log)
    return make_cpu_client()


def initialize():
    register_backend_factory("rocm", _open, priority=500)
