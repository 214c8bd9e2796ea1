"""Which files are the data."""

import os
import re
from collections.abc import Iterator

from pyarrow import fs

from regpipe.data.files import SCORED_MARKER, STATE_FOLDER, File
from regpipe.data.formats import FORMATS, Table, enclosing_table, table_at
from regpipe.data.globs import EVERYTHING, Glob, after, glob_of, matches
from regpipe.data.listing import Listing, listing_of
from regpipe.data.location import Location, explained
from regpipe.data.snapshot import Snapshot
from regpipe.errors import DataError

_PARQUET = (".parquet", ".parq", ".pq")
_TEXT = (".csv", ".tsv", ".csv.gz")
_NEVER_DATA = re.compile(
    r"(\.(tmp|temp|crc|bak|old|orig|part|partial|crdownload|swp|inprogress|_copying_|json|md|txt|toml|csv|tsv)|~|\$)$"
)


class Finder:
    """Finds the files of one job. `skip` is the job's own output."""

    def __init__(self, skip: Location | None) -> None:
        self.skip = skip
        self.snapshots: dict[str, Snapshot] = {}
        self._enclosing: dict[str, Table | None] = {}
        self._text_file = ""

    def find(self, place: Location) -> tuple[Location, list[File]]:
        """The folder that a folder, file or glob starts from, and its data files."""
        kind, self._text_file = place.info().type, ""
        with explained("list", place):
            if kind == fs.FileType.File:
                return place.parent, [self._named(place)]
            root, glob = (place, EVERYTHING) if kind == fs.FileType.Directory else _split(place)
            files = list(self._walk(listing_of(root), root, glob, ()))
        if not files and self._text_file:
            raise _not_parquet(self._text_file)
        if not files:
            raise DataError(f"{place} holds no Parquet files. Check `data`.")
        return root, files

    def _named(self, place: Location) -> File:
        if place.path.lower().endswith(_TEXT):
            raise _not_parquet(str(place))
        file, real = listing_of(place.parent).file(place.path), place.at(_real(place))
        if table := self._table_of_file(real):
            if (keys := self._snapshot(table).files.get(real.path[len(table.place.path) + 1 :])) is None:
                raise DataError(f"{place} is not a live file of {table}. Give that folder as `data`.")
            file.keys = keys
        return file

    def _walk(self, listing: Listing, folder: Location, glob: Glob, above: tuple[str, ...]) -> Iterator[File]:
        if (real := _real(folder)) in above:  # a link that leads back up
            return
        entries = listing.entries(folder.path)
        if above and self._is_output(folder, entries):
            return
        table = table_at(folder, [own for own in FORMATS if entries.get(own.marker)], listing.entries)
        jumped = above[-1:] != (os.path.dirname(real),)  # to the root, or along a link
        if table := table or (enclosing_table(folder.at(real)) if jumped else None):
            yield from self._live(listing, table, folder, glob)
            return
        prefix = folder.path.rstrip("/")
        for name, is_folder in entries.items():
            if _is_hidden(name) or not (rest := after(glob, name)):
                continue
            if is_folder:
                yield from self._walk(listing, folder / name, rest, (*above, real))
            elif () in rest and (file := self._if_data(listing, f"{prefix}/{name}", name.lower(), folder.scheme)):
                yield file

    def _if_data(self, listing: Listing, path: str, name: str, scheme: str) -> File | None:
        if name.endswith(_PARQUET):
            return listing.file(path)
        if name.endswith(_TEXT):
            self._text_file = scheme + path
        try:
            if _NEVER_DATA.search(name) or not (file := listing.file(path)).size:
                return None
        except FileNotFoundError:  # a dangling link, which nothing marks as data
            return None
        if "." not in name and name[:1].isdigit():  # as Hive and Athena name them: even a damaged one counts
            return file
        with file.root.filesystem.open_input_file(path) as stream:
            return file if stream.read(4) == b"PAR1" else None

    def _is_output(self, folder: Location, entries: dict[str, bool]) -> bool:
        published = STATE_FOLDER in entries and not {"summary", "coefficients"}.isdisjoint(entries)
        return published or SCORED_MARKER in entries or bool(self.skip and self.skip.contains(folder))

    def _table_of_file(self, place: Location) -> Table | None:
        """Asked once for each folder, because a shell's glob names thousands of files in one."""
        if (folder := str(place.parent)) not in self._enclosing:
            self._enclosing[folder] = enclosing_table(place, is_file=True)
        return self._enclosing[folder]

    def _live(self, listing: Listing, table: Table, folder: Location, glob: Glob) -> Iterator[File]:
        """The files of a table that lie in a folder of it and match."""
        prefix = f"{_real(folder)}/"[len(_real(table.place)) + 1 :]
        for path, keys in self._snapshot(table).files.items():
            if path.startswith(prefix) and matches(glob, name := path.removeprefix(prefix)):
                try:
                    file = listing.file(f"{folder.path}/{name}")
                except FileNotFoundError:
                    raise DataError(
                        f"{folder / name} is missing, but the log of {table} lists it. Restore it, or leave its "
                        "folder out of `data`."
                    ) from None
                file.keys = keys
                yield file

    def _snapshot(self, table: Table) -> Snapshot:
        if (name := str(table.place)) not in self.snapshots:
            self.snapshots[name] = table.format.read_log(table.place)
        return self.snapshots[name]


def _split(place: Location) -> tuple[Location, Glob]:
    """The folder that a glob starts in, and the rest of it."""
    if magic := re.search(r"[*?[]", place.path):
        root = place.at(place.path[: magic.start()]).parent
        if root.info().type == fs.FileType.Directory:
            return root, glob_of(place.path[len(root.path) :])
    raise DataError(f"There is no file or folder {place}. Check `data`.")


def _real(place: Location) -> str:
    return os.path.realpath(place.path) if place.is_local else place.path


def _is_hidden(name: str) -> bool:
    return name[0] == "." or (name[0] == "_" and "=" not in name)


def _not_parquet(path: str) -> DataError:
    source = path.replace("'", "''")
    return DataError(f"{path} is not Parquet. Convert it:  duckdb -c \"COPY (FROM '{source}') TO 'data.parquet'\"")
