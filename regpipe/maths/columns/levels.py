"""One type for levels that files store in several. NumPy's own choice would round large ids and wrap far dates.

Levels are booleans, int64, float64 or times; or else objects, which are all text or all exact numbers.
"""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from regpipe.maths.arrays import Array

WHOLE_FLOATS = 2**53  # float64 has every integer up to this
_PRIME = WHOLE_FLOATS - 111


def comparable(parts: Sequence[Array]) -> Sequence[Array]:
    """Sorted levels, in a type that holds each exactly. Those that have to become text may no longer be sorted."""
    if len({part.dtype for part in parts}) == 1:
        return parts
    filled = [part for part in parts if len(part)]
    if any(isinstance(part[0], str) for part in filled):
        return [part if part.dtype == object else _as_text(part) for part in parts]
    dtypes = sorted({part.dtype for part in filled or parts}, reverse=True)  # the widest or finest first
    for dtype in sorted(dtypes, key=lambda dtype: dtype.kind != "f"):
        if all(_holds(dtype, part) for part in filled):
            return [part.astype(dtype, copy=False) for part in parts]
    return [_as_text(part) if dtypes[0].kind in "mM" else _as_exact(part) for part in parts]


def timestamp_names(levels: Array) -> list[str]:
    """The same in any unit."""
    stamps = np.datetime_as_string(levels).tolist()
    return [(stamp.rstrip("0").rstrip(".") if "." in stamp else stamp).replace("T", " ") for stamp in stamps]


def marks(levels: Array) -> Array:
    """A float that stands for each level: the same in whichever type a batch has it, and seldom that of another."""
    if levels.dtype.kind == "O":
        return np.array([_mark(level) for level in levels], float)
    if levels.dtype.kind in "mM":
        levels = levels.astype(f"{levels.dtype.kind}8[us]").view(np.int64)
    return levels.astype(float) if levels.dtype.kind in "bf" else np.fmod(levels, _PRIME).astype(float)


def _mark(level: object) -> float:
    if isinstance(level, int):
        return math.copysign(abs(level) % _PRIME, level)
    return level if isinstance(level, float) else zlib.crc32(str(level).encode())


def _holds(dtype: np.dtype, levels: Array) -> bool:
    if "O" in (dtype.kind, levels.dtype.kind):
        return False
    if dtype == levels.dtype:
        return True
    if dtype.kind == "f":
        return int(levels[0]) >= -WHOLE_FLOATS and int(levels[-1]) <= WHOLE_FLOATS
    try:
        with np.errstate(invalid="raise"):
            return np.array_equal(levels.astype(dtype).astype(levels.dtype), levels)
    except FloatingPointError, OverflowError:
        return False


def _as_exact(levels: Array) -> Array:
    """Python compares its numbers exactly. Whole ones become integers, so that each has one spelling."""
    if levels.dtype == object:
        return levels
    return np.array([int(level) if level % 1 == 0 else level for level in levels.tolist()], object)


def _as_text(levels: Array) -> Array:
    if levels.dtype.kind == "M":
        return np.array(timestamp_names(levels), object)
    if levels.dtype.kind == "m":
        step = int(np.ones((), levels.dtype) // np.timedelta64(1, "ns"))
        return np.array([f"{count * step} nanoseconds" for count in levels.view(np.int64).tolist()], object)
    return np.array(list(map(str, levels.tolist())), object)
