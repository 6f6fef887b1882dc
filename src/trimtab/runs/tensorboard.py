"""Encodes scalars as TensorBoard's event records.

The libraries that write these import PyTorch or TensorFlow where they find one, which takes
longer than a whole run. The tests read the result with TensorBoard itself.
"""

import struct
import time
from collections.abc import Mapping
from functools import lru_cache

import google_crc32c

FILE_NAME = "events.out.tfevents.0.trimtab"


def _varint(number: int) -> bytes:
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])


def _nested(field: int, data: bytes) -> bytes:
    return bytes([field << 3 | 2]) + _varint(len(data)) + data


def _checked(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _event(fields: bytes) -> bytes:
    data = b"\x09" + struct.pack("<d", time.time()) + fields
    return _checked(struct.pack("<Q", len(data))) + _checked(data)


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
