"""Which files are the data."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from msgspec import Struct
from pyarrow import fs

from regpipe.data.location import Location, explained
from regpipe.errors import DataError

STATE_FOLDER = "_state"
SCORED_MARKER = "_regpipe_scored.json"

_PARQUET = (".parquet", ".parq", ".pq")
_TEXT = (".csv", ".tsv", ".csv.gz")
_NEVER_DATA = re.compile(
    r"(\.(tmp|temp|crc|bak|old|orig|part|partial|crdownload|swp|inprogress|_copying_|json|md|txt|toml|csv|tsv)|~|\$)$"
)
_REQUESTS_AT_ONCE = 32

T = TypeVar("T")


class File(Struct, gc=False):
    root: Location
    path: str
    size: int
    stamp: str  # changes whenever the contents may have
    identity: object  # the same for a file that is reached twice
    name: str = ""  # relative to the data
    partition: str = ""
    keys: dict[str, str | None] = {}
    table: Any = None  # the rows, where the "file" is a table in memory
    cut: str = ""  # the window, where it takes only some of the rows

    def __str__(self) -> str:
        return self.root.scheme + self.path

    @property
    def location(self) -> Location:
        return Location(self.root.filesystem, self.path, self.root.scheme)


def find_files(text: str, skip: Location | None) -> tuple[Location, list[File]]:
    """The folder that a folder, file or glob starts from, and its data files. `skip` is the job's own output."""
    place = Location.parse(text)
    finder = _Finder(place, skip)
    kind = place.info().type
    with explained("list", place):
        if kind == fs.FileType.Directory:
            root, files = place, list(finder.walk(place.path))
        elif kind == fs.FileType.File:
            if place.path.lower().endswith(_TEXT):
                raise _not_parquet(str(place))
            root, files = _parent(place, place.path), [finder.file(place.path)]
        elif magic := re.search(r"[*?[]", place.path):
            root = _parent(place, place.path[: magic.start()])
            files = list(finder.match(root, place.path))
        else:
            raise DataError(f"There is no file or folder {place}. Check `data`.")
    if not files:
        raise (
            _not_parquet(finder.text_file)
            if finder.text_file
            else DataError(f"{place} holds no Parquet files. Check `data`.")
        )
    return root, files


def for_each(function: Callable[[File], T], files: Sequence[File]) -> list[T]:
    """Map over files, many at a time where each call is a request."""
    if all(file.root.is_local for file in files):
        return [function(file) for file in files]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, files))


def add_etags(files: Sequence[File]) -> None:
    """A store's listing gives the time only to the second, so a quick rewrite shows only in the ETag."""
    remote = [file for file in files if not file.root.is_local]
    for file, etag in zip(remote, for_each(_etag, remote)):
        file.stamp += f"|{etag}"


def has_changed(file: File) -> bool:
    if file.table is not None:
        return False
    try:
        stamp = _Finder(file.root, None).file(file.path).stamp
    except FileNotFoundError:
        return True
    return file.stamp != (f"{stamp}|{_etag(file)}" if "|" in file.stamp else stamp)


def _etag(file: File) -> str:
    with explained("read", file), file.root.filesystem.open_input_file(file.path) as stream:
        metadata = stream.metadata()
    return repr(metadata.get("ETag") or metadata.get("etag"))


def _parent(place: Location, path: str) -> Location:
    return Location(place.filesystem, path.rpartition("/")[0] or "/", place.scheme)


def _not_parquet(path: str) -> DataError:
    source = path.replace("'", "''")
    return DataError(f"{path} is not Parquet. Convert it:  duckdb -c \"COPY (FROM '{source}') TO 'data.parquet'\"")


def _is_hidden(name: str) -> bool:
    return name[0] == "." or (name[0] == "_" and "=" not in name)


class _Finder:
    def __init__(self, root: Location, skip: Location | None) -> None:
        self.root, self.skip = root, skip
        self.text_file = ""
        self._visited: set[str] = set()
        self._listed: dict[str, dict[str, fs.FileInfo]] = {}

    def file(self, path: str) -> File:
        if self.root.is_local:
            status = os.stat(path)
            # The change time is the kernel's own: a rewrite that restores the modification time still moves it.
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
            return File(self.root, path, status.st_size, stamp, (status.st_dev, status.st_ino or path))
        folder, _, name = path.rpartition("/")
        info = self._listed.get(folder, {}).get(name) or self.root.filesystem.get_file_info(path)
        if not info.is_file:
            raise FileNotFoundError(path)
        return File(self.root, path, info.size, f"{info.size} {info.mtime_ns}", (self.root.scheme, path))

    def walk(self, folder: str, nested: bool = False) -> Iterator[File]:
        real = os.path.realpath(folder) if self.root.is_local else folder
        if real in self._visited:
            return
        self._visited.add(real)
        entries = self._entries(folder)
        if nested and self._is_output(folder, entries):
            return
        if "_delta_log" in entries:
            yield from self._delta(folder)
            return
        self._refuse_table_formats(folder, entries)
        for name, is_folder in entries.items():
            if _is_hidden(name):
                continue
            if is_folder:
                yield from self.walk(f"{folder}/{name}", nested=True)
            elif file := self._if_data(f"{folder}/{name}", name):
                yield file

    def match(self, root: Location, pattern: str) -> Iterator[File]:
        """What a glob matches, less whatever a walk from its root would pass over."""
        from fsspec.utils import glob_translate

        matches = re.compile(glob_translate(pattern[len(root.path) :].lstrip("/"))).match
        depth = None if "**" in pattern else pattern.count("/") - root.path.rstrip("/").count("/")
        if root.is_local and depth and not os.path.isdir(f"{root.path}/_delta_log"):
            self._refuse_table_formats(root.path, self._entries(root.path) if os.path.isdir(root.path) else {})
            candidates = self._matched(glob.glob(pattern), root)
        else:
            candidates = self.walk(root.path.rstrip("/")) if root.info().type == fs.FileType.Directory else iter(())
        for file in candidates:
            parts = file.path[len(root.path) :].lstrip("/").split("/")
            if any(matches("/".join(parts[:end])) for end in range(1, len(parts) + 1)):
                yield file

    def _matched(self, paths: list[str], root: Location) -> Iterator[File]:
        """Walk only the children of the root that lead to a match, rather than all that lies under it."""
        for name in sorted({path[len(root.path) :].lstrip("/").split("/")[0] for path in paths}):
            path = f"{root.path.rstrip('/')}/{name}"
            if os.path.isdir(path) and not _is_hidden(name):
                yield from self.walk(path, nested=True)
            elif not _is_hidden(name) and (file := self._if_data(path, name)):
                yield file

    def _entries(self, folder: str) -> dict[str, bool]:
        """Each name in a folder, and whether it is a folder. A store is listed once, for everything under the root."""
        if self.root.is_local:
            with os.scandir(folder or "/") as entries:
                return {entry.name: entry.is_dir() for entry in entries}
        if not self._listed:
            for info in Location(self.root.filesystem, folder, self.root.scheme).entries(recursive=True):
                parent, _, name = info.path.rpartition("/")
                self._listed.setdefault(parent, {})[name] = info
        return {name: not info.is_file for name, info in self._listed.get(folder, {}).items() if name}

    def _if_data(self, path: str, name: str) -> File | None:
        name = name.lower()
        if name.endswith(_PARQUET):
            return self.file(path)
        if name.endswith(_TEXT):
            self.text_file = self.root.scheme + path
        if _NEVER_DATA.search(name) or not (file := self.file(path)).size:
            return None
        if "." not in name and re.search(r"\d", name):  # as Hive and Athena name them
            return file
        with self.root.filesystem.open_input_file(path) as stream:
            return file if stream.read(4) == b"PAR1" else None

    def _is_output(self, folder: str, entries: dict[str, bool]) -> bool:
        if self.skip and self.skip.contains(Location(self.root.filesystem, folder, self.root.scheme)):
            return True
        return SCORED_MARKER in entries or (
            STATE_FOLDER in entries and not {"summary", "coefficients"}.isdisjoint(entries)
        )

    def _refuse_table_formats(self, folder: str, entries: dict[str, bool]) -> None:
        metadata = self._entries(f"{folder}/metadata") if entries.get("metadata") else {}
        iceberg = any(name.endswith((".metadata.json", ".metadata.json.gz")) for name in metadata)
        if iceberg or ".hoodie" in entries:
            raise DataError(
                f"{self.root.scheme}{folder} is {'an Iceberg' if iceberg else 'a Hudi'} table. Its folder also holds "
                "superseded and deleted rows, so it cannot be read as plain files. Export a snapshot to Parquet."
            )

    def _delta(self, folder: str) -> Iterator[File]:
        from regpipe.data.delta import live_files

        for name, keys in live_files(self.root.scheme + folder):
            file = self.file(f"{folder}/{name}")
            file.keys = keys
            yield file
