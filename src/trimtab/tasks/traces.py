"""A user's CSV trace of arrivals, with one row for each request."""

from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array
from trimtab.errors import InputError
from trimtab.tables import Table
from trimtab.tasks import arguments

_TIMES = ("time", "arrival", "arrival_time", "timestamp", "time_s", "arrival_s", "t")
_SIZES = ("size", "work", "duration", "service_time", "size_s", "duration_s")
LARGEST = 1e9  # seconds, of a size or a gap


class Trace(NamedTuple):
    gaps: Array  # seconds since the request before
    sizes: Array


def read(source: Any) -> Trace:
    path = arguments.data_file("trace", source)
    status = path.stat()
    return _read(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2)  # a run builds many environments on one file
def _read(path: Path, *version: int) -> Trace:
    table = Table(path, _TIMES + _SIZES)
    time, size = table.find(*_TIMES), table.find(*_SIZES)
    if time is None or size is None:
        missing = (
            "time: when a request arrives, in seconds or as an ISO 8601 date and time"
            if time is None
            else "size: the seconds that a request takes on a server of speed 1"
        )
        raise InputError(f"The trace {path} needs a column {missing}. {table.listing()}")
    cells = table.read([size], texts=[time])
    sizes, rows, texts = cells.numbers[:, 0], cells.rows, cells.texts[:, 0]
    is_dated = ":" in texts[0]
    times = _seconds(table, time, rows, texts) if is_dated else table.read([time]).numbers[:, 0]
    for at in np.flatnonzero((sizes < 0) | (sizes > LARGEST)):
        raise table.fault(rows[at], f"a size is from 0 to {LARGEST:g}, not {sizes[at]:g}.", size)
    if len(sizes) < 2:
        raise InputError(f"The trace {path} has one request, and needs at least two.")
    # Servers log a request when it is done, so rows are often not in order of arrival.
    order = np.argsort(times, kind="stable")
    gaps = np.diff(times[order], prepend=times.min())
    for at in order[gaps > LARGEST]:
        problem = f"it comes over {LARGEST:g} seconds after the request before. Are they seconds?"
        raise table.fault(rows[at], problem, time)
    return Trace(gaps.astype(np.float32), sizes[order].astype(np.float32))


def _seconds(table: Table, column: str, rows: Array, texts: Array) -> Array:
    moments = []
    for row, text in zip(rows, texts, strict=True):
        try:
            moments.append(datetime.fromisoformat(text))
        except ValueError:
            problem = f"{text!r:.60} is neither seconds nor a time such as 2024-03-01 14:05:09.25."
            raise table.fault(row, problem, column) from None
        if (moments[-1].tzinfo is None) != (moments[0].tzinfo is None):
            raise table.fault(row, "some times have a time zone, and some have none.", column)
    return np.array([(moment - moments[0]).total_seconds() for moment in moments])
