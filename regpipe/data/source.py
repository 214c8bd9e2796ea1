"""The input as a list of files in their natural order, with their partitions and keys."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import pyarrow as pa

from regpipe.data.files import File
from regpipe.data.finder import Finder
from regpipe.data.keys import Key, cut_short, infer_key, parse_keys
from regpipe.data.location import Location
from regpipe.data.streams import as_table, is_in_memory, is_lazy_frame, spool
from regpipe.errors import JobError

IN_MEMORY = "(table in memory)"

_DIGITS = re.compile(r"(\d+)")


@dataclass(frozen=True)
class Source:
    description: str
    files: list[File]
    keys: dict[str, Key]
    shared: bool = True  # whether another process, or a later run, can find the same files


def is_table(data: object) -> bool:
    return is_lazy_frame(data) or hasattr(data, "__arrow_c_stream__")


def find_source(data: str | list[str], skip: Location | None = None) -> Source:
    places = [Location.parse(text) for text in ([data] if isinstance(data, str) else data)]
    finder = Finder(skip)
    found = [finder.find(place) for place in places]
    if skip and (inside := next((root for root, _ in found if skip.contains(root)), None)):
        raise JobError(f"The data in {inside} lies in `out`, {skip}. Publish to another folder.")
    base = os.path.commonpath([root.path.lstrip("/") for root, _ in found])
    folders: dict[str, tuple[dict[str, str | None], str]] = {}
    files = []
    for root, own in found:
        name_start = len(base) + root.path.startswith("/") + bool(base)
        # Keys come from the folders below the root, and from any `key=value` folders that the root's path ends with.
        keys_start = len(re.sub(r"(/[^/]+=[^/]*)+$", "", root.path))
        for file in own:
            file.name = file.path[name_start:]
            folder = file.path.rpartition("/")[0]
            if folder not in folders:
                hive = re.match(r".*=[^/]*", folder[name_start:])
                folders[folder] = parse_keys(folder[keys_start:]), hive[0] if hive else ""
            keys, partition = folders[folder]
            file.keys = keys | file.keys if file.keys else keys  # without logged keys, a folder's files share one dict
            file.partition = partition or file.name
        files += own
    files.sort(key=attrgetter("name"))  # to break ties, as between 1 and 01
    files.sort(key=lambda file: natural_order(file.name))
    distinct: dict[object, File] = {}
    for file in files:
        distinct.setdefault(file.identity, file)
    description = str(found[0][0]) if len(places) > 3 else ", ".join(map(str, places))
    text_keys = {name for snapshot in finder.snapshots.values() for name in snapshot.text_keys}
    return Source(description, list(distinct.values()), _infer_keys(files, text_keys))


def natural_order(name: str) -> tuple[Any, ...]:
    """A sort key that puts day=9 before day=10."""
    parts: list[Any] = _DIGITS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return tuple(parts)


def _infer_keys(files: list[File], text_keys: set[str]) -> dict[str, Key]:
    spellings: dict[str, set[str | None]] = {}
    for file in files:
        for name, value in file.keys.items():
            spellings.setdefault(name, set()).add(value)
    keys = {name: infer_key(values, numbers=name not in text_keys) for name, values in spellings.items()}
    for name, example in cut_short(files).items():
        if name in keys and not pa.types.is_temporal(keys[name].type):  # a whole date has no more to it
            keys[name] = replace(keys[name], cut_short=example)
    return keys


@contextmanager
def table_source(data: Any) -> Iterator[Source]:
    """A table is read where it is. A stream can be read only once, so it goes to a private temporary file."""
    if is_in_memory(data):
        table = as_table(data)
        file = File(Location.parse("/"), IN_MEMORY, table.get_total_buffer_size(), "", None, "table.parquet", "table")
        file.table = table
        yield Source(IN_MEMORY, [file], {}, shared=False)
        return
    with tempfile.TemporaryDirectory(prefix="regpipe-") as folder:
        spool(data, path := f"{folder}/table.parquet")
        yield Source(IN_MEMORY, find_source(path).files, {}, shared=False)
