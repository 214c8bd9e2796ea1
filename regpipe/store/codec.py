"""Stored state: a header with the format version and a checksum, then MessagePack. Nothing in it is ever run."""

import json
import struct
import zlib
from decimal import Decimal
from typing import Any, get_origin

import msgspec
import numpy as np

from regpipe.errors import DataError
from regpipe.store import schema

_HEADER = struct.Struct("<4sII")
_MAGIC = b"RGPP"


def encode(value: object) -> bytes:
    body = msgspec.msgpack.encode(value, enc_hook=_pack_array)
    return _HEADER.pack(_MAGIC, schema.FORMAT, zlib.crc32(body, schema.FORMAT)) + body


def decode[T](data: bytes | None, type_: type[T], place: object) -> T | None:
    """None if the data is absent or damaged."""
    if data is None or len(data) < _HEADER.size:
        return None
    (magic, version, checksum), body = _HEADER.unpack_from(data), memoryview(data)[_HEADER.size :]
    if magic != _MAGIC or checksum != zlib.crc32(body, version):
        return None
    require_readable(version, place)
    try:
        return msgspec.msgpack.decode(body, type=type_, dec_hook=_unpack_array)
    except msgspec.DecodeError:
        return None


def require_readable(version: int, place: object) -> None:
    if version > schema.FORMAT:
        raise DataError(
            f"{place} was written by a newer regpipe (format {version}; this one reads {schema.FORMAT}). "
            "Upgrade regpipe."
        )


def _pack_array(array: Any) -> object:
    if not isinstance(array, np.ndarray):
        raise NotImplementedError(type(array))
    data = json.dumps(array.tolist(), default=lambda own: {"decimal": str(own)}) if array.dtype == object else None
    return [array.dtype.str, array.shape, data or array.tobytes()]


def _unpack_array(type_: Any, packed: Any) -> object:
    assert np.ndarray in (type_, get_origin(type_))
    dtype, shape, data = packed
    if isinstance(data, str):
        return np.array(json.loads(data, object_hook=lambda own: Decimal(own["decimal"])), object)
    return np.frombuffer(data, dtype).reshape(shape)
