"""From Arrow arrays to labels. A value is the same label whichever type a file stores it in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from regpipe.convert import buffer_of, null_mask, to_arrow, to_numpy
from regpipe.data.decimals import decimal_levels
from regpipe.data.extensions import period_of
from regpipe.data.periods import period_names
from regpipe.data.types import TEXT, nulls_of, plain, to_numbers, value_type
from regpipe.maths.arrays import Array
from regpipe.maths.columns.labels import Labels
from regpipe.where.condition import computable


def to_labels(array: pa.Array) -> Labels:
    """A NaN is as missing as a null."""
    if unit := period_of(array.type):
        counts = to_labels(plain(array))
        names = to_labels(to_arrow(period_names(counts.levels, unit)))
        return Labels(names.levels, np.append(names.codes, np.int32(-1))[counts.codes])
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if array.null_count == len(array):
        return Labels(np.empty(0, np.int64), np.full(len(array), -1, np.int32))
    if types.is_integer(array.type) and not array.null_count:
        values = buffer_of(array)
        low, high = int(values.min()), int(values.max())
        if high - low <= 2 * len(values) and high < 2**63 - 1:
            codes = np.empty(len(values), np.int32)
            np.subtract(values, values.dtype.type(low), out=codes, dtype=np.int64, casting="unsafe")
            return Labels(np.arange(low, high + 1), codes)
    if not types.is_dictionary(array.type):
        array = pc.dictionary_encode(computable(array))
    dictionary = _dictionary_labels(array.dictionary)
    if array.null_count:
        index = np.where(null_mask(array.indices), -1, buffer_of(array.indices).astype(np.intp))
        return Labels(dictionary.levels, np.append(dictionary.codes, np.int32(-1)).take(index))
    return Labels(dictionary.levels, np.from_dlpack(pc.take(to_arrow(dictionary.codes), array.indices)))


def to_stored_labels(array: pa.Array) -> Labels:
    """As in the models that regpipe 0.1 stored, whose levels depend on the type that held them."""
    values = plain(array) if period_of(array.type) else array
    type_ = value_type(array.type)
    if types.is_time(type_):
        values = plain(array).cast(pa.string())
    elif types.is_decimal(type_) and type_.scale > 0:
        values = to_arrow(to_numbers(array), mask=nulls_of(array))
    return to_labels(values)


def _dictionary_labels(dictionary: pa.Array) -> Labels:
    known = np.flatnonzero(~null_mask(dictionary)) if dictionary.null_count else np.arange(len(dictionary))
    if dictionary.type in TEXT:
        dictionary = _as_text(dictionary)
        order = buffer_of(pc.sort_indices(dictionary))[: len(known)].astype(np.intp)
        values = to_numpy(dictionary)[order]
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
        return to_arrow([own and own.decode(errors="backslashreplace") for own in array.to_pylist()], pa.large_string())


def _label_values(array: pa.Array) -> Array:
    type_ = array.type
    if types.is_fixed_size_binary(type_):
        return np.array([value.hex() for value in array.to_pylist()], object)
    if types.is_time(type_):  # without the zeros that only tell the unit
        return to_numpy(pc.replace_substring_regex(array.cast(pa.string()), r"\.0+$|(\.\d*[1-9])0+$", r"\1"))
    if types.is_decimal(type_):
        return decimal_levels(array)
    if types.is_integer(type_):
        try:
            return buffer_of(array.cast(pa.int64()))
        except pa.ArrowInvalid:
            return np.array(array.to_pylist(), object)
    if types.is_floating(type_):  # by the shortest spelling, so that 0.1 is the label 0.1 of a file of doubles
        doubles = array if types.is_float64(type_) else computable(array).cast(pa.string()).cast(pa.float64())
        return buffer_of(doubles) + 0.0  # which makes -0.0 the label 0.0
    return to_numpy(array.cast(pa.date32()) if types.is_date(type_) else array)
