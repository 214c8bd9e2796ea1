"""Table formats, whose folders also hold files that do not count: each is read through its log, or refused."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from pyarrow import fs

from regpipe.data import delta, spark
from regpipe.data.location import Location
from regpipe.data.snapshot import Snapshot
from regpipe.errors import DataError


@dataclass(frozen=True)
class Format:
    name: str
    marker: str  # the folder that shows its parent to be such a table
    read_log: Callable[[Location], Snapshot]
    layout: str = ".*"  # a pattern for the paths within a table that belong to it; a folder's ends with a slash
    proof: str = ""  # for a marker with a common name: text that the name of some file in it must contain


def _refuse(kind: str, place: Location) -> Snapshot:
    raise DataError(
        f"{place} is {kind} table. Its folder also holds superseded and deleted rows, so it cannot be read as plain "
        "files. Export a snapshot to Parquet."
    )


# The first that matches wins. Delta leads, because converting a table to Delta leaves its old log behind.
FORMATS = [
    Format("Delta table", "_delta_log", delta.read_log),
    Format("Iceberg table", "metadata", partial(_refuse, "an Iceberg"), layout="data(/.*)?", proof=".metadata.json"),
    Format("Hudi table", ".hoodie", partial(_refuse, "a Hudi")),
    Format("Spark streaming output", spark.LOG_FOLDER, spark.read_log, layout=spark.LAYOUT),
]


@dataclass(frozen=True)
class Table:
    place: Location
    format: Format

    def __str__(self) -> str:
        return f"the {self.format.name} {self.place}"


def table_at(folder: Location, candidates: Iterable[Format], names_in: Callable[[str], Iterable[str]]) -> Table | None:
    """`candidates` are the formats whose markers the folder holds."""
    for own in candidates:
        if not own.proof or any(own.proof in name for name in names_in(f"{folder.path}/{own.marker}")):
            return Table(folder, own)
    return None


def enclosing_table(place: Location, is_file: bool = False) -> Table | None:
    """The table that a file or folder lies strictly inside. In a store, each marker that is asked for is a request."""
    path, parent = place.path if is_file else f"{place.path}/", place.path
    while parent := parent.rpartition("/")[0]:
        folder, within = place.at(parent), path[len(parent) + 1 :]
        possible = (own for own in FORMATS if re.fullmatch(own.layout, within, re.DOTALL))
        marked = (own for own in possible if _is_folder(folder / own.marker))
        if table := table_at(folder, marked, lambda marker: [info.base_name for info in place.at(marker).entries()]):
            return table
    return None


def _is_folder(place: Location) -> bool:
    if place.is_local:
        return os.path.isdir(place.path)
    try:
        return place.info().type == fs.FileType.Directory
    except DataError:  # access may begin only at the data's own prefix
        return False
