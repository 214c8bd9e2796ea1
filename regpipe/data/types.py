"""From Arrow's types to kinds and numbers. Each file is widened on its own."""

from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import types

from regpipe.convert import buffer_of, null_mask
from regpipe.maths.arrays import ROUNDOFF, Array

type Kind = Literal["null", "number", "text", "date", "timestamp", "duration", "time", "unusable"]

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
TEXT = {pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()}


def value_type(type_: pa.DataType) -> pa.DataType:
    if isinstance(type_, pa.BaseExtensionType):
        return value_type(type_.storage_type)
    return value_type(type_.value_type) if types.is_dictionary(type_) else type_


def widened(type_: pa.DataType, ordered: bool = False) -> pa.DataType:
    """A dictionary type that Arrow can join and write, however many levels the parts have together."""
    if not types.is_dictionary(type_):
        return type_
    values = pa.large_string() if type_.value_type == pa.string_view() else type_.value_type
    return pa.dictionary(pa.int32(), values, ordered)


def kind_of(type_: pa.DataType) -> Kind:
    type_ = value_type(type_)
    if types.is_floating(type_) or types.is_integer(type_) or types.is_decimal(type_) or types.is_boolean(type_):
        return "number"
    if type_ in TEXT or types.is_fixed_size_binary(type_):
        return "text"
    tests = (types.is_null, types.is_date, types.is_timestamp, types.is_duration, types.is_time)
    kinds: tuple[Kind, ...] = ("null", "date", "timestamp", "duration", "time")
    return next((kind for test, kind in zip(tests, kinds) if test(type_)), "unusable")


def roundoff_of(type_: pa.DataType) -> float:
    return 2.0**-24 if type_ == pa.float32() else 2.0**-11 if type_ == pa.float16() else ROUNDOFF


class _PandasColumn(msgspec.Struct):
    pandas_type: str
    name: object = None


class _PandasNotes(msgspec.Struct):
    columns: list[_PandasColumn]


def noted_categories(schema: pa.Schema) -> set[str]:
    """The columns that pandas called categorical, which for numbers in Parquet only its notes record."""
    notes = (schema.metadata or {}).get(b"pandas", b"")
    try:
        columns = msgspec.json.decode(notes, type=_PandasNotes).columns if b'"categorical"' in notes else []
    except msgspec.DecodeError:  # not as pandas writes them
        return set()
    return {str(column.name) for column in columns if column.pandas_type == "categorical"}


def declared_categories(schema: pa.Schema) -> set[str]:
    return noted_categories(schema) | {field.name for field in schema if types.is_dictionary(field.type)}


def is_ordered(type_: pa.DataType) -> bool:
    return types.is_dictionary(type_) and type_.ordered


def plain(array: pa.Array) -> pa.Array:
    """The values themselves, not their dictionary or extension type."""
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    return plain(array.dictionary_decode()) if isinstance(array, pa.DictionaryArray) else array


def to_numbers(array: pa.Array) -> Array:
    """Float64, with any value under a null. Times are seconds and dates are days, since 1970."""
    if type(array) is pa.DoubleArray:
        return buffer_of(array) if array.null_count else np.from_dlpack(array)
    array = plain(array)
    type_ = array.type
    if types.is_null(type_):
        return np.zeros(len(array))
    if types.is_temporal(type_):
        per_unit = 86_400_000 if types.is_date64(type_) else _PER_SECOND[getattr(type_, "unit", "s")]
        stored = buffer_of(array.view(pa.int32() if type_.bit_width == 32 else pa.int64()))
        return np.divide(stored, per_unit, out=new_column(len(array)))
    if types.is_decimal(type_):
        return _decimal_numbers(array)
    numbers = new_column(len(array))
    numbers[:] = buffer_of(array.cast(pa.int8()) if types.is_boolean(type_) else array)
    return numbers


def nulls_of(array: pa.Array) -> Array | None:
    if type(array) is not pa.DoubleArray:
        array = plain(array)
    if not array.null_count:
        return None
    return null_mask(array) if array.null_count < len(array) else np.ones(len(array), bool)


def new_column(size: int) -> Array:
    """From Arrow's allocator, which keeps its pages between batches; NumPy's would fault them in each time."""
    return np.frombuffer(pa.allocate_buffer(8 * size))


def _decimal_numbers(array: pa.Array) -> Array:
    """Dividing the digits by a power of ten is several times as fast as Arrow's cast, and rounds once."""
    if array.type.precision > 18:
        return to_numbers(array.cast(pa.float64()))
    word = np.dtype(np.int32 if array.type.byte_width == 4 else np.int64)
    digits = np.frombuffer(array.buffers()[1], word)[:: array.type.byte_width // word.itemsize]
    own = digits[array.offset : array.offset + len(array)]
    return np.divide(own, 10.0**array.type.scale, out=new_column(len(array)))
