import os
import tempfile
from itertools import count
from pathlib import Path

import pytest

import trimtab

# Keep the user's own cache and trust store out of it. Workers and subprocesses inherit these.
_HOME = Path(tempfile.gettempdir(), f"trimtab-tests-{os.environ.get('USER', 'user')}")
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XDG_CACHE_HOME"] = str(_HOME / "cache")
os.environ["XDG_DATA_HOME"] = str(_HOME / "data")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["SDL_VIDEODRIVER"] = "dummy"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train(tmp_path):
    """`trimtab.train`, quietly, in this process and into a new folder."""
    numbers = count()

    def call(env, algo="ppo", steps=2048, **options):
        defaults = {"out": tmp_path / f"run{next(numbers)}", "quiet": True, "workers": 1}
        return trimtab.train(env, algo, steps, **defaults | options)

    return call
