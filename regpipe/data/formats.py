"""Table formats, whose folders also hold files that do not count: each is read through its log, or refused."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pyarrow import fs

from regpipe.data import delta, spark
from regpipe.data.location import Location
from regpipe.data.snapshot import Snapshot
from regpipe.errors import DataError

MARKERS = frozenset({"_delta_log", spark.LOG_FOLDER, ".hoodie", "metadata"})


@dataclass(frozen=True)
class Table:
    place: Location
    kind: str
    read_log: Callable[[Location], Snapshot]

    def __str__(self) -> str:
        return f"the {self.kind} {self.place}"


def table_at(folder: Location, has: Callable[[str], bool], names_in: Callable[[str], Iterable[str]]) -> Table | None:
    """`has` says whether the folder holds one of the `MARKERS`. An Iceberg or Hudi table is an error."""
    if has("_delta_log"):  # first, because converting a table to Delta leaves its old log behind
        return Table(folder, "Delta table", delta.read_log)
    iceberg = has("metadata") and any(".metadata.json" in name for name in names_in(f"{folder.path}/metadata"))
    if iceberg or has(".hoodie"):
        raise DataError(
            f"{folder} is {'an Iceberg' if iceberg else 'a Hudi'} table. Its folder also holds superseded and deleted "
            "rows, so it cannot be read as plain files. Export a snapshot to Parquet."
        )
    return Table(folder, "Spark streaming output", spark.read_log) if has(spark.LOG_FOLDER) else None


def enclosing_table(place: Location, is_file: bool = False) -> Table | None:
    """The table that a file or folder lies strictly inside. In a store, each marker that is asked for is a request."""
    parent, _, name = place.path.rpartition("/")
    only_keys = is_file or "=" in name
    while parent and not (table := _table_above(place.at(parent), name, only_keys)):
        parent, _, name = parent.rpartition("/")
        only_keys &= "=" in name
    return table if parent else None


def _table_above(folder: Location, child: str, only_keys: bool) -> Table | None:
    # Iceberg keeps its files in `data`, and Spark in `key=value` folders. Other folders are not part of their tables.
    possible = {"metadata": child == "data", spark.LOG_FOLDER: only_keys}
    return table_at(
        folder,
        lambda marker: possible.get(marker, True) and _is_folder(folder / marker),
        lambda path: [info.base_name for info in folder.at(path).entries()],
    )


def _is_folder(place: Location) -> bool:
    if place.is_local:
        return os.path.isdir(place.path)
    try:
        return place.info().type == fs.FileType.Directory
    except DataError:  # access may begin only at the data's own prefix
        return False
