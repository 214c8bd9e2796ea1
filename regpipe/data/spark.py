"""Spark's streaming output: a file counts once a batch in `_spark_metadata` lists it. Failed tasks leave others."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from regpipe.data.location import Location
from regpipe.data.snapshot import Snapshot
from regpipe.errors import DataError

LOG_FOLDER = "_spark_metadata"
LAYOUT = "([^/=]*=[^/]*/)*[^/]*"  # its files lie only in `key=value` folders


class _Entry(Struct, gc=False):
    path: str  # a URI, of wherever the table was when the file was written
    action: Literal["add", "delete"]


def read_log(table: Location) -> Snapshot:
    entries = [entry for batch in _current_batches(table / LOG_FOLDER) for entry in _entries(batch)]
    deleted = {entry.path for entry in entries if entry.action == "delete"}
    tails = [_tail(entry.path) for entry in entries if entry.path not in deleted]
    outer_keys = _outer_keys(table) if any(len(tail) > 1 for tail in tails) else set()
    return Snapshot({_within_table(tail, outer_keys): {} for tail in tails})


def _current_batches(log: Location) -> Iterator[Location]:
    """The last compacted batch, which sums up all before it, and those since. Other names are a writer's scratch."""
    names = {info.base_name for info in log.entries() if re.fullmatch(r"\d+(\.compact)?", info.base_name)}
    if not names:
        raise _damaged(log, "it has no batch yet")
    for number in range(max(int(name.removesuffix(".compact")) for name in names), -1, -1):
        if (compacted := f"{number}.compact") in names:
            yield log / compacted
            return
        yield log / str(number)


def _entries(batch: Location) -> list[_Entry]:
    if (contents := batch.read()) is None:
        raise _damaged(batch.parent, f"{batch} is missing")
    version, _, lines = contents.partition(b"\n")
    if version.strip() != b"v1":
        raise _damaged(batch.parent, f"{batch} does not begin with v1")
    try:
        return msgspec.json.Decoder(_Entry).decode_lines(lines)
    except ValueError as error:
        raise _damaged(batch.parent, f"{batch} is damaged ({error})") from None


def _tail(uri: str) -> list[str]:
    """The file's name, and the `key=value` folders that it lies in, from the inside out."""
    name, *folders = reversed(unquote(uri).split("/"))
    return [name, *takewhile(lambda folder: "=" in folder, folders)]


def _outer_keys(table: Location) -> set[str]:
    return {info.base_name.partition("=")[0] for info in table.entries() if not info.is_file}


def _within_table(tail: list[str], outer_keys: set[str]) -> str:
    """The table may have moved, and its own folder may have been named like a key. So its present folders decide."""
    outermost = next((index for index, name in enumerate(tail) if name.partition("=")[0] in outer_keys), 0)
    return "/".join(tail[outermost::-1])


def _damaged(log: Location, cause: str) -> DataError:
    return DataError(
        f"Cannot tell which files of the Spark streaming output {log.parent} count: {cause}. Restore {LOG_FOLDER}, or "
        "read a copy of the folder without it, which takes every file."
    )
