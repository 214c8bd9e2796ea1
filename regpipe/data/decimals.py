"""Decimals as levels, which must not depend on the precision and scale that a file happens to declare."""

from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regpipe.convert import buffer_of
from regpipe.data.types import to_numbers
from regpipe.maths.arrays import Array
from regpipe.maths.columns.levels import WHOLE_FLOATS
from regpipe.where.condition import computable

_FLOAT_DIGITS = 15  # any number of this many digits is the shortest spelling of its nearest float


def decimal_levels(array: pa.Array) -> Array:
    """Of an array without nulls. A decimal is the float that is spelt like it, if there is one."""
    if not len(array):
        return np.empty(0)
    array, scaled = computable(array), array.type.scale > 0
    if scaled and (short := _shortened(array)) is not None:
        return to_numbers(short)
    with suppress(pa.ArrowInvalid):
        whole = buffer_of(array.cast(pa.int64()))
        return whole.astype(float) if scaled and _are_floats(whole.min(), whole.max()) else whole
    exact = list(map(_exact, array.cast(pa.string()).to_pylist()))
    floats = _are_floats(min(exact), max(exact)) and not any(isinstance(level, Decimal) for level in exact)
    return np.array(exact, float if scaled and floats else object)


def _shortened(array: pa.Array) -> pa.Array | None:
    """In so few digits that `to_numbers` finds the nearest float, if none is lost by it."""
    if array.type.precision <= _FLOAT_DIGITS:
        return array
    whole_digits = max(0, *(end.as_py().adjusted() + 1 for end in pc.min_max(array).values()))
    if whole_digits <= _FLOAT_DIGITS:
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.decimal128(_FLOAT_DIGITS, _FLOAT_DIGITS - whole_digits))
    return None


def _are_floats(least: float | Decimal, greatest: float | Decimal) -> bool:
    return least >= -WHOLE_FLOATS and greatest <= WHOLE_FLOATS


def _exact(spelling: str) -> int | float | Decimal:
    value, nearest = Decimal(spelling), float(spelling)
    if value == int(value):
        return int(value)
    return nearest if Decimal(repr(nearest)) == value else Decimal(f"{value:f}".rstrip("0"))
