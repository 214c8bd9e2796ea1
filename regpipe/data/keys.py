"""Hive partition keys: `month=01/city=New%20York`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

import pyarrow as pa

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL", "nan", "<NA>", "NaT")
_DAY = r"\d{4}-\d\d-\d\d"
_TIME = rf"{_DAY}[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_NUMBERS = [
    (r"-?\d+", pa.int64()),
    (r"-?(\d+\.?\d*|\.\d+)([eE][-+]\d+)?", pa.float64()),
    (r"(?i)true|false", pa.bool_()),
]
_TIMES = [
    (_DAY, pa.date32()),
    (_TIME, pa.timestamp("ns")),
    (rf"{_TIME}(Z|[-+]\d\d(:?\d\d)?)", pa.timestamp("ns", "UTC")),
]


@dataclass(frozen=True)
class Key:
    """A key's type, which all of its values decide together."""

    type: pa.DataType
    clash: tuple[str, str] | None = None  # two spellings of one number, which make it text

    def values(self, spellings: Iterable[str | None]) -> pa.Array:
        text = pa.array(spellings, pa.string())
        return pa.nulls(len(text)) if self.type == pa.null() else text.cast(self.type)


def parse_keys(folder: str) -> dict[str, str | None]:
    return dict(_parse_key(part) for part in folder.split("/") if "=" in part[1:])


@lru_cache(4096)
def _parse_key(part: str) -> tuple[str, str | None]:
    name, _, value = part.partition("=")
    return unquote(name), None if value in _NULLS else unquote(value)


def infer_key(spellings: set[str | None], numbers: bool = True) -> Key:
    """Without `numbers`, digits stay text."""
    known = sorted(spelling for spelling in spellings if spelling is not None)
    if not known:
        return Key(pa.null())
    for pattern, candidate in _TIMES + _NUMBERS * numbers:
        if all(re.fullmatch(pattern, spelling) for spelling in known):
            try:
                values = Key(candidate).values(known)
            except pa.ArrowInvalid:
                break  # an id too long for an integer, or no real date
            first: dict[object, str] = {}
            for spelling, value in zip(known, values):
                if first.setdefault(value, spelling) != spelling:
                    return Key(pa.string(), (first[value], spelling))
            return Key(candidate)
    return Key(pa.string())
