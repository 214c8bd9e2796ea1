"""Table formats, whose folders also hold superseded files: Delta is read through its log, and the others refused."""

import os
from collections.abc import Callable, Iterable

from pyarrow import fs

from regpipe.data.location import Location
from regpipe.errors import DataError

MARKERS = frozenset({"_delta_log", ".hoodie", "metadata"})


def is_delta(folder: Location, has: Callable[[str], bool], names_in: Callable[[str], Iterable[str]]) -> bool:
    """`has` says whether the folder holds one of the `MARKERS`. An Iceberg or Hudi table is an error."""
    if has("_delta_log"):
        return True
    iceberg = has("metadata") and any(".metadata.json" in name for name in names_in(f"{folder.path}/metadata"))
    if iceberg or has(".hoodie"):
        raise DataError(
            f"{folder} is {'an Iceberg' if iceberg else 'a Hudi'} table. Its folder also holds superseded and deleted "
            "rows, so it cannot be read as plain files. Export a snapshot to Parquet."
        )
    return False


def enclosing_delta(folder: Location) -> Location | None:
    """The Delta table that a folder lies strictly inside."""
    parent, _, name = folder.path.rpartition("/")
    if not parent:
        return None
    above = folder.at(parent)

    def has(marker: str) -> bool:
        # Iceberg keeps its files in `data`; any other neighbour of its metadata is not part of the table.
        return (marker != "metadata" or name == "data") and _is_folder(above / marker)

    if is_delta(above, has, lambda path: [info.base_name for info in folder.at(path).entries()]):
        return above
    return enclosing_delta(above)


def _is_folder(place: Location) -> bool:
    if place.is_local:
        return os.path.isdir(place.path)
    try:
        return place.info().type == fs.FileType.Directory
    except DataError:  # access may begin only at the data's own prefix
        return False
