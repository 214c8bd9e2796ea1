"""Hive partition keys: `month=01/city=New%20York`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from regpipe.convert import to_arrow
from regpipe.data.files import File
from regpipe.errors import DataError

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL", "nan", "<NA>", "NaT")
_DAY = r"\d{4}-\d\d-\d\d"
_TIME = rf"{_DAY}[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
# Without a point or a sign, as in 12e3, it is likelier to be an id in hexadecimal.
_FLOAT = r"(?i)-?((\d+\.\d*|\.\d+)(e[-+]?\d+)?|\d+(e[-+]\d+)?|inf|infinity)|nan"
_NUMBERS = [(r"-?\d+", pa.int64()), (_FLOAT, pa.float64()), (r"(?i)true|false", pa.bool_())]
_UNITS = ("ns", "us")  # the first reaches only from 1678 to 2262
_TIMES = [
    (_DAY, pa.date32()),
    *((f"{_TIME}|{_DAY}", pa.timestamp(unit)) for unit in _UNITS),
    *((_TIME + _ZONE, pa.timestamp(unit, "UTC")) for unit in _UNITS),
]
_FOLDER_BELOW_KEY = re.compile(r"=[^/\n]*+/[^/=\n]++/")
_DASK_FILE = re.compile(r"/part\.\d+\.parquet$")


@dataclass(frozen=True)
class Key:
    """A key's type, which all of its values decide together."""

    type: pa.DataType
    clash: tuple[str, str] | None = None  # two spellings of one number, which make it text
    unlike_times: bool = False  # whether it is text only because no one type holds all of its times
    cut_short: str | None = None  # a file whose value may go on in the next folder

    def as_text(self) -> Key:
        return Key(pa.string(), cut_short=self.cut_short)

    def values(self, spellings: Iterable[str | None]) -> pa.Array:
        text = to_arrow(spellings)
        if getattr(self.type, "unit", None) == "us":
            text = pc.replace_substring_regex(text, r"(\.\d{6})0+(\D|$)", r"\1\2")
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
    for pattern, candidate in _TIMES:
        if _parsed(known, pattern, candidate) is not None:
            return Key(candidate)
    if numbers and any(re.match(_TIME, own) for own in known) and _all_match(known, f"{_TIME}{_ZONE}?|{_DAY}"):
        return Key(pa.string(), unlike_times=True)
    for pattern, candidate in _NUMBERS * numbers:
        if _all_match(known, pattern):
            return _number_key(known, pattern, candidate)
    return Key(pa.string())


def _number_key(known: list[str], pattern: str, type_: pa.DataType) -> Key:
    values = _parsed(known, pattern, type_)
    if values is None or (type_ == pa.float64() and not pc.any(pc.is_finite(values)).as_py()):
        return Key(pa.string())  # ids too long for an integer, or words such as INF and Nan
    first: dict[object, str] = {}
    for spelling, value in zip(known, values.to_pylist()):
        if first.setdefault(value, spelling) != spelling:
            return Key(pa.string(), (first[value], spelling))
    return Key(type_)


def _all_match(known: list[str], pattern: str) -> bool:
    return all(map(re.compile(pattern).fullmatch, known))


def _parsed(known: list[str], pattern: str, type_: pa.DataType) -> pa.Array | None:
    try:
        return Key(type_).values(known) if _all_match(known, pattern) else None
    except pa.ArrowInvalid:
        return None


def cut_short(files: Sequence[File]) -> dict[str, str]:
    """dask writes the value a/b as the folders `k=a/b`. For each key where it may have, one such file.

    Folders that are the same below all of a key's values are taken for a part of the layout.
    """
    if not _FOLDER_BELOW_KEY.search("\n".join([file.path for file in files])):  # one search spares most data the rest
        return {}
    below: dict[str, dict[str, File]] = {}
    folders = {file.path.rpartition("/")[0]: file for file in files if file.keys and _DASK_FILE.search(file.path)}
    for folder, file in folders.items():
        for name, rest in re.findall(r"(?:^|/)([^/=]+)=[^/]*((?:/[^/=]+(?=/|$))*)", folder):
            below.setdefault(unquote(name), {}).setdefault(rest, file)
    return {name: str(own[max(own)]) for name, own in below.items() if len(own) > 1}


def require_whole(name: str, key: Key) -> None:
    if key.cut_short:
        raise DataError(
            f"The value of {name!r} is unclear in {key.cut_short}: dask does not escape a / in a value, so the folder "
            "below the key's may be a part of it. If so, write the / as %2F. If not, name that folder like run=1."
        )
