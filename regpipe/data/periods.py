"""pandas' periods, which are stored as counts since 1970, under the names that pandas prints."""

import re

import numpy as np

from regpipe.errors import DataError
from regpipe.maths.arrays import Array

_UNITS = {"Y": "Y", "M": "M", "D": "D", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
_BEFORE_PANDAS_2_2 = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def period_unit(frequency: str) -> str:
    """What the counts are of. A multiple, as in `2M`, does not change that."""
    return re.sub(r"^\d*([A-Za-z]+)", lambda found: _BEFORE_PANDAS_2_2.get(found[1], found[1]), frequency)


def period_names(counts: Array, unit: str) -> list[str]:
    match unit.partition("-"):
        case "Q", _, _:
            return [f"{1970 + count // 4:04}Q{count % 4 + 1}" for count in counts.tolist()]
        case "W", _, last_day:
            ends = (7 * counts - 4 + _WEEKDAYS.index(last_day)).astype("M8[D]")
            return [f"{end - np.timedelta64(6, 'D')}/{end}" for end in ends]
        case "B", _, _:
            starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
        case "h", _, _:
            starts = (60 * counts).astype("M8[m]")
        case base, _, _ if base in _UNITS:
            starts = counts.astype(f"M8[{_UNITS[base]}]")
        case _:
            raise DataError(f"Periods of the frequency {unit!r} cannot be labels. Convert them with astype(str).")
    return [start.replace("T", " ") for start in np.datetime_as_string(starts).tolist()]
