"""What rounding to float64 takes from integers, decimals and times, which are stored exactly."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
from pyarrow import types

from regpipe.data.types import plain
from regpipe.maths import exact
from regpipe.maths.arrays import Array

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def may_have_remainders(type_: pa.DataType, numbers: Array) -> bool:
    """`numbers` are the values as float64."""
    if _decimal_places(type_):
        return True
    wide = (types.is_integer(type_) or types.is_decimal(type_)) and type_.bit_width > 32
    return wide and max(-numbers.min(initial=0), numbers.max(initial=0)) >= 2**53


def remainders(array: pa.Array, numbers: Array) -> Array:
    """Each value less its float64 in `numbers`."""
    array = plain(array)
    type_, width = array.type, array.type.byte_width // 4
    words = np.frombuffer(array.buffers()[1], "<u4", len(array) * width, array.offset * width * 4).reshape(-1, width)
    zero = np.zeros(())
    digits = words[:, -1].astype("u4" if types.is_unsigned_integer(type_) else "i4").astype(float), zero
    for word in words.T[-2::-1]:
        digits = exact.add((digits[0] * 2**32, digits[1] * 2**32), (word.astype(float), zero))
    value = exact.divide(digits, exact.pair_of(Fraction(10) ** _decimal_places(type_)))
    return (value[0] - numbers) + value[1]


def _decimal_places(type_: pa.DataType) -> int:
    return type_.scale if types.is_decimal(type_) else _DIGITS[getattr(type_, "unit", "s")]
