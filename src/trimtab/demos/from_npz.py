"""Reads a NumPy archive whose arrays have one row for each step. Nothing is unpickled."""

import zipfile
import zlib
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

from trimtab.arrays import Array
from trimtab.demos import roles
from trimtab.demos.log import Log, Seen, boundaries, misfit, parts_of, shaped, split
from trimtab.envs.interface import Interface
from trimtab.errors import InputError
from trimtab.tables import key


def read(
    path: Path, interface: Interface, own: roles.Chosen, limit: int | None, usable_bytes: float
) -> Log:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return _log(_Archive(path, arrays, own, usable_bytes), interface, limit)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as an .npz archive: {error}.") from None


def _log(archive: "_Archive", interface: Interface, limit: int | None) -> Log:
    observations, actions = (archive.required(role, interface) for role in ("obs", "action"))
    count = len(actions[0])
    if not count:
        raise InputError(f"{archive.path} holds no steps.")

    def place(step: int) -> str:
        return f"{archive.path}, index {step}"

    marks: dict[str, Array] = {}
    for role in roles.SPELLINGS:
        # Beside other marks of episodes, the count of steps is only a check, and may hold anything.
        optional = role == "step" and role not in archive.own and marks.keys() & roles.BOUNDARIES
        with suppress(InputError) if optional else nullcontext():
            if role not in roles.WIDE and (found := archive.column(role, count)) is not None:
                marks[role] = found
    last, terminated = boundaries(marks, count, limit, place)
    masks = archive.table("mask") if interface.masked else None
    log = Log(place, Seen(observations, masks), actions, last, terminated, marks.get("reward"))
    ends, rows = np.flatnonzero(last), len(observations[0])
    if rows not in (count, count + len(ends)):
        raise InputError(
            f"{archive.path} has {rows:,} observations for {count:,} actions in {len(ends):,}"
            " episode(s). It needs one for each action, and may add one at each episode's end."
        )
    archive.check_rows("action", actions, count)
    archive.check_rows("obs", observations, rows)
    if masks is not None and len(masks) == count < rows:
        log.seen = Seen(observations, masks := np.insert(masks, ends + 1, 1, axis=0))
    archive.check_rows("mask", [] if masks is None else [masks], rows)
    if rows > count:
        closers = ends + 1 + np.arange(len(ends))
        log.endings, log.before_endings = log.seen.at(closers), ends
        log.seen = log.seen.at(np.delete(np.arange(rows), closers))
    if following := archive.leaves("next_obs", interface):
        archive.check_rows("next_obs", following, count)
        log.follow(Seen(following))
    if archive.unread:
        unread = ", ".join(archive.unread)
        log.notes.append(f"These arrays of {archive.path.name} are not read: {unread:.200}.")
    return log


class _Archive:
    def __init__(
        self, path: Path, arrays: "np.lib.npyio.NpzFile", own: roles.Chosen, usable_bytes: float
    ) -> None:
        self.path, self.own, self.unread = path, own, list(arrays)
        self._arrays: Mapping[str, Array] = arrays
        self._names = {key(name): name for name in arrays}
        size = sum(entry.file_size for entry in arrays.zip.infolist()) if arrays.zip else 0
        if size > usable_bytes:
            raise InputError(
                f"{path} unpacks to {size / 1e9:,.1f} GB, and {usable_bytes / 1e9:.1f} GB of memory"
                " can be used. Give fewer episodes."
            )

    def _find(self, *spellings: str) -> Array | None:
        name = next((self._names[key(s)] for s in spellings if key(s) in self._names), None)
        if name is None:
            return None
        self.unread = [other for other in self.unread if other != name]
        try:
            return np.atleast_1d(self._arrays[name])
        except (ValueError, MemoryError) as error:
            raise InputError(
                f"The array {name!r} in {self.path} cannot be read ({error}). Save plain arrays of"
                " numbers, with the episodes one after another: a pickle could run code."
            ) from None

    def _lacks(self, role: str, name: str) -> InputError:
        return InputError(
            f"{self.path} has no array {name!r}. It has: {', '.join(self._arrays) or 'none':.300}."
            f" To use another name: --columns {role}=NAME"
        )

    def _whole(self, role: str) -> Array | None:
        """A role's array, or the arrays that the user listed for it, side by side."""
        if not self.own.get(role):
            return self._find(*roles.spellings(role, self.own))
        arrays = []
        for name in self.own[role]:
            if (array := self._find(name)) is None:
                raise self._lacks(role, name)
            arrays.append(array)
        if len(arrays) == 1:
            return arrays[0]
        self.check_rows(role, arrays, len(arrays[0]))
        return np.concatenate(list(map(_flat, arrays)), axis=1)

    def table(self, role: str) -> Array | None:
        array = self._whole(role)
        if array is not None and array.dtype.kind not in "fiub" + "US" * (role == "episode"):
            raise InputError(f"In {self.path}, {role} holds {array.dtype} values, not numbers.")
        return None if array is None else _flat(array)

    def column(self, role: str, count: int) -> Array | None:
        table = self.table(role)
        if table is not None and table.shape != (count, 1):
            shape = table[:, 0].shape if table.shape[1] == 1 else table.shape
            raise InputError(
                f"In {self.path}, {role} has shape {shape}, but one value for each action needs"
                f" shape {(count,)}."
            )
        return None if table is None else table[:, 0]

    def leaves(self, role: str, interface: Interface) -> list[Array]:
        parts, origin = parts_of(role, interface), str(self.path)
        if parts[0].path:
            paths = ["_".join(map(str, part.path)) for part in parts]
            bare = [] if role in self.own else ["next" if role == "next_obs" else ""]
            for prefix in (*roles.spellings(role, self.own), *bare):
                if all(key(f"{prefix}_{path}") in self._names for path in paths):
                    arrays = [self._find(f"{prefix}_{path}") for path in paths]
                    return [shaped(origin, role, *pair) for pair in zip(parts, arrays, strict=True)]
        if (array := self._whole(role)) is None:
            return []
        size = sum(part.size for part in parts)
        if array.shape[1:] == (size,):
            arrays = split(array, parts)
        elif len(parts) == 1:
            arrays = [array]
        else:
            raise misfit(origin, role, (), array.shape[1:], (size,))
        return [shaped(origin, role, *pair) for pair in zip(parts, arrays, strict=True)]

    def required(self, role: str, interface: Interface) -> list[Array]:
        if not (leaves := self.leaves(role, interface)):
            name = {"obs": "observations", "action": "actions"}[role]
            paths = ["/".join(map(str, (name, *part.path))) for part in parts_of(role, interface)]
            raise self._lacks(role, next((p for p in paths if key(p) not in self._names), name))
        return leaves

    def check_rows(self, role: str, arrays: list[Array], count: int) -> None:
        for array in arrays:
            if len(array) != count:
                raise InputError(f"In {self.path}, {role} has {len(array):,} rows, not {count:,}.")


def _flat(array: Array) -> Array:
    return array.reshape(len(array), int(np.prod(array.shape[1:])))
