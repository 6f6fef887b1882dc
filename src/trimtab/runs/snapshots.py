"""Reads the newest whole state in a run's folder.

The policy file and every checkpoint each hold the manifest and both policies, so any one that
survives is enough to load the run.
"""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from trimtab.arrays import Array
from trimtab.errors import InputError
from trimtab.nets.actor import Weights
from trimtab.runs import files, folder
from trimtab.runs.manifest import Manifest

Result = TypeVar("Result")


class DamageWarning(UserWarning):
    """A file of a run was damaged, and an older or other one stood in."""


class NothingWhole(InputError):
    """Every file that could have stood in is damaged too."""


def check_which(which: str) -> None:
    if which not in ("best", "last"):
        raise InputError(f"which must be 'best' or 'last', not {which!r}.")


class Snapshot(NamedTuple):
    file: Path
    manifest: Manifest
    arrays: dict[str, Array]
    about: dict[str, Any]

    def weights(self, which: str) -> Weights:
        check_which(which)
        return Weights(*(self.arrays[f"{which}.{part}"] for part in Weights._fields))


def policy_arrays(best: Weights, last: Weights) -> dict[str, Array]:
    both = {"best": best._asdict(), "last": last._asdict()}
    return {f"{which}.{part}": x for which, parts in both.items() for part, x in parts.items()}


def newest(path: Path, candidates: Iterable[Path], use: Callable[[Snapshot], Result]) -> Result:
    """Apply `use` to the first candidate that, with all that `use` reads, is undamaged."""
    damage: list[str] = []
    try:
        folder.read_manifest(path)  # a newer format is refused here
    except files.Damaged as error:
        damage += [str(error)] if (path / folder.MANIFEST).exists() else []
    for file in candidates:
        try:
            arrays, about = files.read_arrays(file)
            result = use(Snapshot(file, folder.parse_manifest(file, about["run"]), arrays, about))
        except files.Damaged as error:
            damage.append(str(error))
            continue
        if damage:
            message = f"{' '.join(damage)} Using {file} instead."
            warnings.warn(message, DamageWarning, stacklevel=2)
        return result
    reasons = " ".join(dict.fromkeys(damage)) or "Its checkpoints are gone."
    raise NothingWhole(f"No whole state is left in {path}. {reasons}")


def manifest_of(path: Path) -> Manifest:
    """The manifest in the newest whole checkpoint. Reading the state itself reports any damage."""
    with warnings.catch_warnings(action="ignore", category=DamageWarning):
        return newest(path, folder.checkpoints(path), lambda snapshot: snapshot.manifest)


def for_policy(path: Path) -> Snapshot:
    policy = [path / folder.POLICY] if (path / folder.POLICY).exists() else []
    return newest(path, policy + folder.checkpoints(path), lambda snapshot: snapshot)


def manifest_of_policy(path: Path) -> Manifest:
    """As `manifest_of`, for a folder that may have kept only its policy."""
    with warnings.catch_warnings(action="ignore", category=DamageWarning):
        return for_policy(path).manifest
