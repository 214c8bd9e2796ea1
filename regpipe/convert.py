"""Between Arrow, NumPy and Python, by way of buffers.

Wherever pandas is installed, Arrow's own conversions import it, which slows a small fit by half. They are `pa.array`,
`pa.scalar`, `pa.table`, `to_numpy`, `as_py` of a zoned time, and any kernel that is given a Python or NumPy value.
"""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

_SCALAR_TYPES = {
    type(None): pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
}


def to_arrow(values: Iterable[Any], type_: pa.DataType | None = None, mask: NDArray[Any] | None = None) -> pa.Array:
    """Null where a value is None or `mask` is true. Python objects are taken for text unless `type_` is given."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufmM":
        array = _from_numpy(values, mask)
        return array if type_ is None or type_ == array.type else array.cast(type_)
    objects = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if mask is not None:
        objects = [None if masked else value for value, masked in zip(objects, mask)]
    return _from_python(objects, pa.string() if type_ is None else type_)


def to_scalar(value: object, type_: pa.DataType | None = None) -> pa.Scalar:
    return _from_python([value], _type_of(value) if type_ is None else type_)[0]


def to_numpy(array: pa.Array | pa.ChunkedArray, fill: object = None) -> NDArray[Any]:
    """A null becomes `fill`, or else NaN, NaT or None. The result may be a read-only view."""
    if fill is not None:
        array = array.fill_null(to_scalar(fill, array.type))
    if (dtype := _dtype_of(array.type)) is None or (dtype.kind == "b" and array.null_count):
        return np.fromiter(array.to_pylist(), object, len(array))
    if not len(array):
        return np.empty(0, dtype)
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if dtype.kind == "b":
        return _bits(array, buffer=1)
    values = buffer_of(array.view(pa.int32())).astype(dtype) if types.is_date32(array.type) else buffer_of(array)
    missing = np.array("NaT", dtype) if dtype.kind in "mM" else np.nan
    return np.where(null_mask(array), missing, values) if array.null_count else values


def to_rows(table: pa.Table) -> list[dict[str, Any]]:
    """As `to_pylist`, but a zoned time is in UTC."""
    zoned = [field.name for field in table.schema if getattr(field.type, "tz", None)]
    for name in zoned:
        table = table.set_column(table.schema.get_field_index(name), name, table[name].cast(pa.timestamp("us")))
    return [row | {name: row[name] and row[name].replace(tzinfo=UTC) for name in zoned} for row in table.to_pylist()]


def buffer_of(array: pa.Array) -> NDArray[Any]:
    """A view of an array of numbers, timestamps or durations, whatever it holds under the nulls."""
    return np.frombuffer(array.buffers()[1], _dtype_of(array.type), len(array), array.offset * array.type.byte_width)


def null_mask(array: pa.Array) -> NDArray[Any]:
    """Of an array that has nulls."""
    return ~_bits(array, buffer=0)


def _bits(array: pa.Array, buffer: int) -> NDArray[Any]:
    first_byte, first_bit = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first_byte:]
    return np.unpackbits(packed, count=first_bit + len(array), bitorder="little")[first_bit:].view(bool)


def _packed(bits: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(bits, bitorder="little"))


def _validity(mask: NDArray[Any] | None) -> pa.Buffer | None:
    return _packed(~mask) if mask is not None and mask.any() else None


def _from_numpy(values: NDArray[Any], mask: NDArray[Any] | None) -> pa.Array:
    if values.dtype == "M8[D]":
        return _from_numpy(values.astype(np.int32), mask).view(pa.date32())
    data = _packed(values) if values.dtype.kind == "b" else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_validity(mask), data])


def _from_python(values: list[Any], type_: pa.DataType) -> pa.Array:
    mask = np.array([value is None for value in values]) if None in values else None
    if not values or (mask is not None and mask.all()):
        return pa.nulls(len(values), type_)
    if type_ in (pa.string(), pa.large_string(), pa.binary()):
        return _from_text(values, mask, binary=type_ == pa.binary()).cast(type_)
    if types.is_decimal(type_):
        return to_arrow(None if value is None else format(Decimal(value), "f") for value in values).cast(type_)
    if types.is_list(type_) and mask is None:
        items = _from_python([item for value in values for item in value], type_.value_type)
        return pa.ListArray.from_arrays(to_arrow(_offsets(values), pa.int32()), items, type_)
    if types.is_struct(type_) and mask is None:
        fields = [_from_python([value[field.name] for value in values], field.type) for field in type_]
        return pa.StructArray.from_arrays(fields, fields=list(type_))
    if (dtype := _dtype_of(type_)) is None:
        return pa.array(values, type_)  # rare enough to be worth pandas
    return to_arrow(np.array([_for_numpy(value) for value in values], dtype), type_, mask)


def _from_text(values: list[Any], mask: NDArray[Any] | None, binary: bool) -> pa.Array:
    empty: Any = b"" if binary else ""
    texts = values if mask is None else [value or empty for value in values]
    joined = empty.join(texts)
    offsets = _offsets(texts if binary or joined.isascii() else map(str.encode, texts))
    buffers = [_validity(mask), pa.py_buffer(offsets), pa.py_buffer(joined if binary else joined.encode())]
    return pa.Array.from_buffers(pa.large_binary() if binary else pa.large_string(), len(values), buffers)


def _offsets(values: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(accumulate(map(len, values), initial=0), np.int64)


def _for_numpy(value: object) -> object:
    if isinstance(value, timedelta):  # NumPy's own conversion would wrap a long one around
        return np.timedelta64(value // timedelta(microseconds=1), "us")
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return 0 if value is None else value


def _dtype_of(type_: pa.DataType) -> np.dtype[Any] | None:
    if types.is_integer(type_) or types.is_floating(type_) or types.is_boolean(type_) or types.is_duration(type_):
        return np.dtype(type_.to_pandas_dtype())  # which, despite its name, needs only NumPy for these
    if types.is_timestamp(type_):
        return np.dtype(f"M8[{type_.unit}]")
    return np.dtype("M8[D]") if types.is_date32(type_) else None


def _type_of(value: object) -> pa.DataType:
    if isinstance(value, datetime):
        return pa.timestamp("us", value.tzinfo and "UTC")
    if isinstance(value, Decimal):
        scale = max(0, -int(value.as_tuple().exponent))
        precision = max(0, value.adjusted() + 1) + scale
        return pa.decimal128(precision, scale) if precision <= 38 else pa.decimal256(precision, scale)
    return _SCALAR_TYPES[type(value)]
