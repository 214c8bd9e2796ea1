"""From Arrow's types to numbers and labels. Each file is widened on its own."""

import json
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from regpipe.maths.arrays import ROUNDOFF, Array
from regpipe.maths.labels import Labels
from regpipe.where.condition import computable

type Kind = Literal["null", "number", "text", "date", "timestamp", "duration", "time", "unusable"]

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_TEXT = {pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()}


def value_type(type_: pa.DataType) -> pa.DataType:
    if isinstance(type_, pa.BaseExtensionType):
        return value_type(type_.storage_type)
    return type_.value_type if types.is_dictionary(type_) else type_


def widened(type_: pa.DataType) -> pa.DataType:
    """A dictionary type that Arrow can join and write, however many levels the parts have together."""
    if not types.is_dictionary(type_):
        return type_
    return pa.dictionary(pa.int32(), pa.large_string() if type_.value_type == pa.string_view() else type_.value_type)


def kind_of(type_: pa.DataType) -> Kind:
    type_ = value_type(type_)
    if types.is_floating(type_) or types.is_integer(type_) or types.is_decimal(type_) or types.is_boolean(type_):
        return "number"
    if type_ in _TEXT or types.is_fixed_size_binary(type_):
        return "text"
    tests = (types.is_null, types.is_date, types.is_timestamp, types.is_duration, types.is_time)
    kinds: tuple[Kind, ...] = ("null", "date", "timestamp", "duration", "time")
    return next((kind for test, kind in zip(tests, kinds) if test(type_)), "unusable")


def roundoff_of(type_: pa.DataType) -> float:
    return 2.0**-24 if type_ == pa.float32() else 2.0**-11 if type_ == pa.float16() else ROUNDOFF


def may_round(type_: pa.DataType) -> bool:
    """Whether the type is exact and has values that float64 cannot tell apart."""
    return (types.is_integer(type_) and type_.bit_width == 64) or (types.is_decimal(type_) and type_.precision > 15)


def declared_categories(schema: pa.Schema) -> set[str]:
    """The columns that their writer called categorical, which for numbers only pandas' notes record."""
    try:
        notes = json.loads(schema.metadata[b"pandas"])["columns"]
        noted = {column["name"] for column in notes if column["pandas_type"] == "categorical"}
    except KeyError, TypeError, ValueError:  # no notes, or not as pandas writes them
        noted = set()
    return noted | {field.name for field in schema if types.is_dictionary(field.type)}


def plain(array: pa.Array) -> pa.Array:
    """The values themselves, not their dictionary or extension type."""
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def to_numbers(array: pa.Array) -> Array:
    """Float64, with any value under a null. Times are seconds and dates are days, since 1970."""
    if type(array) is pa.DoubleArray:
        return _values(array) if array.null_count else np.from_dlpack(array)
    array = plain(array)
    type_ = array.type
    if types.is_null(type_):
        return np.zeros(len(array))
    if types.is_temporal(type_):
        per_unit = 86_400_000 if types.is_date64(type_) else _PER_SECOND[getattr(type_, "unit", "s")]
        stored = _values(array.view(pa.int32() if type_.bit_width == 32 else pa.int64()))
        return np.divide(stored, per_unit, out=new_column(len(array)))
    if types.is_decimal(type_):
        return _decimal_numbers(array)
    numbers = new_column(len(array))
    numbers[:] = _values(array.cast(pa.int8()) if types.is_boolean(type_) else array)
    return numbers


def nulls_of(array: pa.Array) -> Array | None:
    if type(array) is not pa.DoubleArray:
        array = plain(array)
    if not array.null_count:
        return None
    return _is_null(array) if array.null_count < len(array) else np.ones(len(array), bool)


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


def to_labels(array: pa.Array) -> Labels:
    """A NaN is as missing as a null."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if array.null_count == len(array):
        return Labels(np.empty(0, np.int64), np.full(len(array), -1, np.int32))
    if types.is_integer(array.type) and not array.null_count:
        values = _values(array)
        low, high = int(values.min()), int(values.max())
        if high - low <= 2 * len(values) and high < 2**63 - 1:
            codes = np.empty(len(values), np.int32)
            np.subtract(values, values.dtype.type(low), out=codes, dtype=np.int64, casting="unsafe")
            return Labels(np.arange(low, high + 1), codes)
    if not types.is_dictionary(array.type):
        array = pc.dictionary_encode(computable(array))
    dictionary = _dictionary_labels(array.dictionary)
    if array.null_count:
        index = np.where(_is_null(array.indices), -1, _values(array.indices).astype(np.intp))
        return Labels(dictionary.levels, np.append(dictionary.codes, np.int32(-1)).take(index))
    return Labels(dictionary.levels, np.from_dlpack(pc.take(pa.array(dictionary.codes), array.indices)))


def _dictionary_labels(dictionary: pa.Array) -> Labels:
    known = np.flatnonzero(~_is_null(dictionary)) if dictionary.null_count else np.arange(len(dictionary))
    if dictionary.type in _TEXT:
        dictionary = _as_text(dictionary)
        order = _values(pc.sort_indices(dictionary))[: len(known)].astype(np.intp)
        values = dictionary.to_numpy(zero_copy_only=False)[order]
    else:
        values = _label_values(dictionary.drop_null())
        ranks = np.argsort(values, kind="stable")[: int((values == values).sum())]  # NaN sorts last
        order, values = known[ranks], values[ranks]
    new = np.append(True, values[1:] != values[:-1])[: len(values)]
    codes = np.full(len(dictionary), -1, np.int32)
    codes[order] = np.cumsum(new) - 1
    return Labels(values[new], codes)


def _as_text(array: pa.Array) -> pa.Array:
    try:
        return array.cast(pa.large_string())
    except pa.ArrowInvalid:  # bytes that are not UTF-8, such as a hash
        return pa.array([own and own.decode(errors="backslashreplace") for own in array.to_pylist()], pa.large_string())


def _label_values(array: pa.Array) -> Array:
    type_ = array.type
    if types.is_fixed_size_binary(type_):
        return np.array([value.hex() for value in array.to_pylist()], object)
    if types.is_time(type_):
        return array.cast(pa.string()).to_numpy(zero_copy_only=False)
    if types.is_integer(type_) or (types.is_decimal(type_) and type_.scale <= 0):
        try:
            return _values(array.cast(pa.int64()))
        except pa.ArrowInvalid:
            return np.array([int(value) for value in array.to_pylist()], object)
    if types.is_decimal(type_):
        return to_numbers(array)
    if types.is_float32(type_):  # by its shortest spelling, so that 0.1 is the label 0.1 of a file of doubles
        return _values(array.cast(pa.string()).cast(pa.float64()))
    return array.cast(pa.date32() if types.is_date(type_) else type_).to_numpy(zero_copy_only=False)


def _values(array: pa.Array) -> Array:
    """The buffer of a numeric array, whatever it holds under the nulls."""
    dtype = np.dtype(array.type.to_pandas_dtype())
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _is_null(array: pa.Array) -> Array:
    bits = np.unpackbits(
        np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 :], None, array.offset % 8 + len(array), "little"
    )
    return bits[array.offset % 8 :] == 0
