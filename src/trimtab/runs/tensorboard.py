"""Encodes scalars as TensorBoard's event records.

The libraries that write these import PyTorch or TensorFlow where they find one, which takes
longer than a whole run. The tests read the result with TensorBoard itself.
"""

import re
import struct
import time
from collections.abc import Mapping
from functools import lru_cache

import google_crc32c

from trimtab.arrays import Array

FILE_NAME = "events.out.tfevents.0.trimtab"
_STEP = re.compile(rb".{21}(\x10[\x80-\xff]*.)", re.DOTALL)  # after the length and the time
_SESSION_START = b"\x3a\x02\x08\x01"


def _varint(number: int) -> bytes:
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])


def _nested(field: int, data: bytes) -> bytes:
    return bytes([field << 3 | 2]) + _varint(len(data)) + data


def masked(crc: Array) -> Array:
    """A checksum, or an array of them, as a record holds it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _checked(data: bytes) -> bytes:
    return data + struct.pack("<I", masked(google_crc32c.value(data)))


def _record(data: bytes) -> bytes:
    return _checked(struct.pack("<Q", len(data))) + _checked(data)


def _event(fields: bytes) -> bytes:
    return _record(b"\x09" + struct.pack("<d", time.time()) + fields)


def header() -> bytes:
    return _event(_nested(3, b"brain.Event:2"))


@lru_cache(maxsize=1024)
def _before_value(tag: str) -> bytes:
    return _nested(1, _nested(1, tag.encode(errors="replace")) + b"\x15" + bytes(4))[:-4]


def scalars(step: int, values: Mapping[str, float]) -> bytes:
    summary = b"".join(
        [_before_value(tag) + struct.pack("<f", x) for tag, x in values.items() if abs(x) < 3e38]
    )
    return _event(b"\x10" + _varint(step) + _nested(5, summary))


def withdrawn(records: bytes) -> bytes:
    """The whole ones among these records, followed by TensorBoard's sign to forget their steps.

    A TensorBoard that is open has read them already, and would lose its place if they were cut off.
    """
    end = 0
    while True:
        length = int.from_bytes(records[end : end + 8], "little")
        whole = _record(records[end + 12 : end + 12 + length])
        if not records.startswith(whole, end):
            break
        end += len(whole)
    step = _STEP.match(records, 0, end)
    # It takes the first start that it meets for the run's beginning, so there are two.
    return records[:end] + 2 * _event(step[1] + _SESSION_START) if step else b""
