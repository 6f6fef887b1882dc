"""Decodes the scalars in TensorBoard's event files.

A long run logs millions of them, which TensorBoard's own reader takes minutes over. Here all
those of one tag are picked out at once. The tests write their files with the real writers.
"""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from trimtab.arrays import Array
from trimtab.errors import InputError

PATTERN = "*tfevents*"
MAX_BYTES = 4_000_000_000
_HEADER, _FOOTER = 12, 4  # a length and its checksum; the data's checksum
_STEP_AT = 9  # after the time
_TABLE = re.compile(rb"\|param\|value\|\n\|-\|-\|((?:\n\|[^\x00-\x1f]*\|)+)")


class Events:
    """One file. A last record that is cut off, as in a live run, is left out."""

    def __init__(self, file: Path) -> None:
        try:
            if file.stat().st_size > MAX_BYTES:
                raise InputError(f"{file} is larger than the limit of {MAX_BYTES:,} bytes.")
            self._raw = file.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from None
        self._bytes = np.frombuffer(self._raw, np.uint8)
        bounds = self._bounds()
        starts, ends = bounds[:-1] + _HEADER, bounds[1:] - _FOOTER
        # A scalar ends with its tag, the byte 0x15 and a float32.
        is_scalar = (ends - starts > _STEP_AT + 10) & (self._bytes[ends - 5] == 0x15)
        self._starts, self._ends = starts[is_scalar], ends[is_scalar]
        self._last_letters = self._bytes[self._ends - 6]

    def _bounds(self) -> Array:
        size, bounds, at = len(self._raw), [0], 0
        # A view in which entry i is the length that begins at byte i.
        lengths = np.ndarray(max(size - 7, 0), "<u8", self._raw, strides=(1,)).item
        while at + _HEADER <= size and (at := at + _HEADER + lengths(at) + _FOOTER) <= size:
            bounds.append(at)
        return np.array(bounds)

    def scalars(self, tag: str) -> tuple[Array, Array]:
        """The steps and the values."""
        wanted = bytes([0x0A, len(tag)]) + tag.encode()
        rows = np.flatnonzero(self._last_letters == wanted[-1])
        rows = rows[self._ends[rows] - self._starts[rows] > len(wanted) + 5]
        rows = rows[self._bytes[self._ends[rows] - 4 - len(wanted)] == len(tag)]
        tails = self._windows(f"S{len(wanted)}")[self._ends[rows] - 5 - len(wanted)]
        rows = rows[tails == wanted]
        return self._steps(self._starts[rows] + _STEP_AT), self._windows("<f4")[
            self._ends[rows] - 4
        ]

    def _windows(self, dtype: str) -> Array:
        count = max(len(self._raw) - np.dtype(dtype).itemsize + 1, 0)
        return np.ndarray(count, dtype, self._raw, strides=(1,))

    def _steps(self, at: Array) -> Array:
        """A step is a varint after the byte 0x10, or absent if it is 0."""
        steps, goes_on = np.zeros(len(at), np.int64), self._bytes[at] == 0x10
        for place in range(8):
            if not goes_on.any():
                break
            digits = self._bytes[at + 1 + place]
            steps += (digits & 0x7F).astype(np.int64) * goes_on << 7 * place
            goes_on &= digits > 0x7F
        return steps

    def table(self) -> dict[str, str]:
        """The Markdown table of hyperparameters with which CleanRL begins its logs."""
        found = _TABLE.search(self._raw, 0, 100_000)
        lines = found[1].decode(errors="replace").splitlines()[1:] if found else []
        return dict(line[1:-1].partition("|")[::2] for line in lines)


def joined(files: Iterable[Events], tag: str) -> tuple[Array, Array]:
    """One tag over files in order of time. A later one replaces the steps that it does again."""
    steps, values = np.zeros(0, np.int64), np.zeros(0)
    for new_steps, new_values in (file.scalars(tag) for file in files):
        if len(new_steps):
            kept = steps < new_steps.min()
            steps, values = np.append(steps[kept], new_steps), np.append(values[kept], new_values)
    order = np.argsort(steps, kind="stable")
    return steps[order], values[order]
