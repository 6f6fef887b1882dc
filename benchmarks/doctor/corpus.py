"""Trains the benchmark's runs, and keeps their records, so that rules can be tried on them."""

import hashlib
import shutil
from pathlib import Path
from typing import NamedTuple

import faults

import trimtab
from trimtab.settings import spelling

WORLDS = Path(__file__).with_name("worlds.py")


class Case(NamedTuple):
    env: str
    algo: str
    steps: int
    settings: str
    seed: int
    codes: tuple[str, ...] = ()

    def folder(self, root):
        digest = hashlib.sha256(repr(self[:4]).encode()).hexdigest()[:8]
        return Path(root, f"{Path(self.env).name}-{self.algo}-{digest}-{self.seed}")


def cases(group, seeds):
    """For each environment and algorithm: three runs with default settings, then the injections."""
    for env, budgets in group.items():
        for algo, steps in budgets.items():
            yield from (Case(env, algo, steps, "", seed) for seed in range(seeds[0], seeds[0] + 3))
            for settings, codes in faults.applicable(env, algo):
                yield from (Case(env, algo, steps, settings, s, tuple(codes)) for s in seeds)


def parsed(settings):
    return spelling.parse_pairs(spelling.split_pairs(settings), "settings")


def trained(root, case):
    """The run's folder. A run that diverged leaves one too."""
    path = case.folder(root)
    if not (path / "done").exists():
        shutil.rmtree(path, ignore_errors=True)
        given = parsed(case.settings)
        args = {key[4:]: given.pop(key) for key in list(given) if key.startswith("env.")}
        env = case.env if "-v" in case.env or ":" in case.env else f"{WORLDS}:{case.env}"
        options = {"env_args": args, "workers": 1, "quiet": True, "checkpoint_every": None}
        try:
            trimtab.train(env, case.algo, case.steps, case.seed, path, **options | given)
        except trimtab.RunError as error:
            print(f"{case}: {error}")
        shutil.rmtree(path / "checkpoints")
        (path / "done").touch()
    return path
