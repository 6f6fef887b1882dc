"""Decodes the scalars in TensorBoard's event files.

A long run logs millions of them, which TensorBoard's own reader takes minutes over. Here all
those of one tag are picked out at once. The tests write their files with the real writers.
"""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import google_crc32c
import numpy as np

from trimtab.arrays import Array
from trimtab.diagnosis.history import standing
from trimtab.errors import InputError
from trimtab.runs import tensorboard
from trimtab.runs.snapshots import DamageWarning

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
        self._file, self._bytes = file, np.frombuffer(self._raw, np.uint8)
        bounds = self._bounds()
        last = bounds[-1:]
        if last + _HEADER <= len(self._raw) and not self._is_intact(last, last + 8):
            self._warn(f"all after byte {last[0]:,}")
        starts, ends = bounds[:-1] + _HEADER, bounds[1:] - _FOOTER
        # A scalar ends with its tag, the byte 0x15 and a float32.
        is_scalar = (ends - starts > _STEP_AT + 10) & (self._bytes[ends - 5] == 0x15)
        self._starts, self._ends = starts[is_scalar], ends[is_scalar]
        self._last_letters = self._bytes[self._ends - 6]

    def _bounds(self) -> Array:
        size, bounds, at = len(self._raw), [0], 0
        # A view in which entry i is the length that begins at byte i.
        lengths = np.ndarray(max(size - 7, 0), "<u8", self._raw, strides=(1,)).item
        # A crash can leave zeros at the end, and no event is empty.
        while at + _HEADER <= size and 0 < (length := lengths(at)) <= size - at - _HEADER - _FOOTER:
            bounds.append(at := at + _HEADER + length + _FOOTER)
        return np.array(bounds)

    def _is_intact(self, starts: Array, ends: Array) -> Array:
        """Whether each stretch of bytes fits the checksum that follows it."""
        stretches = map(self._raw.__getitem__, map(slice, starts.tolist(), ends.tolist()))
        sums = np.fromiter(map(google_crc32c.value, stretches), np.uint32, len(starts))
        return tensorboard.masked(sums) == self._windows("<u4")[ends]

    def _warn(self, lost: str) -> None:
        message = f"{self._file} is damaged, so {lost} is left out."
        warnings.warn(message, DamageWarning, stacklevel=2)

    @property
    def began(self) -> float:
        """When its first scalar was written. Names sort wrongly within a second."""
        return float(self._windows("<f8")[self._starts[0] + 1]) if len(self._starts) else np.inf

    def scalars(self, tag: str) -> tuple[Array, Array]:
        """The steps and the values."""
        wanted = bytes([0x0A, len(tag)]) + tag.encode()
        rows = np.flatnonzero(self._last_letters == wanted[-1])
        rows = rows[self._ends[rows] - self._starts[rows] > len(wanted) + 5]
        rows = rows[self._bytes[self._ends[rows] - 4 - len(wanted)] == len(tag)]
        tails = self._windows(f"S{len(wanted)}")[self._ends[rows] - 5 - len(wanted)]
        rows = rows[tails == wanted]
        starts, ends = self._starts[rows], self._ends[rows]
        if not (intact := self._is_intact(starts, ends)).all():
            self._warn(f"some of {tag}")
        return self._steps(starts[intact] + _STEP_AT), self._windows("<f4")[ends[intact] - 4]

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
    """One tag over files in order of time. What is done again replaces the earlier steps."""
    steps, values = map(np.concatenate, zip(*(file.scalars(tag) for file in files), strict=True))
    kept = standing(steps)
    return steps[kept], values[kept]
