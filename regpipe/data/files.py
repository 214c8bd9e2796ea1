"""A data file, and how to tell that it has changed."""

import errno
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import Struct
from pyarrow import fs

from regpipe.data.location import Location, explained
from regpipe.errors import DataChangedError

STATE_FOLDER = "_state"
SCORED_MARKER = "_regpipe_scored.json"

_REQUESTS_AT_ONCE = 32


class File(Struct, gc=False):
    root: Location
    path: str
    size: int
    stamp: str  # changes whenever the contents may have
    identity: object  # the same for a file that is reached twice
    name: str = ""  # relative to the data
    partition: str = ""
    keys: dict[str, str | None] = {}
    etag: str | None = None  # in a store, for a job that keeps statistics
    table: Any = None  # the rows, where the "file" is a table in memory
    cut: str = ""  # the window, where it takes only some of the rows

    def __str__(self) -> str:
        return self.root.scheme + self.path

    @property
    def location(self) -> Location:
        return self.root.at(self.path)


def local_file(root: Location, path: str) -> File:
    status = os.stat(path)
    # The change time is the kernel's own: a rewrite that restores the modification time still moves it.
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return File(root, path, status.st_size, stamp, (status.st_dev, status.st_ino or path))


def stored_file(root: Location, info: fs.FileInfo) -> File:
    if not info.is_file:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), info.path)
    return File(root, info.path, info.size, f"{info.size} {info.mtime_ns}", (root.scheme, info.path))


def for_each[T](function: Callable[[File], T], files: Sequence[File]) -> list[T]:
    """Map over files, many at a time where each call is a request."""
    if all(file.root.is_local for file in files):
        return [function(file) for file in files]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, files))


def add_etags(files: Sequence[File]) -> None:
    """A store's listing may give the time only to the second, so a quick rewrite shows only in the ETag."""
    remote = [file for file in files if not file.root.is_local]
    for file, etag in zip(remote, for_each(_etag, remote)):
        file.etag = etag


def require_unchanged(files: Sequence[File]) -> None:
    for file, changed in zip(files, for_each(_has_changed, files)):
        if changed:
            raise DataChangedError(f"{file} changed while it was being read. A fit needs its writer to finish first.")


def _has_changed(file: File) -> bool:
    if file.table is not None:
        return False
    try:
        now = local_file(file.root, file.path) if file.root.is_local else stored_file(file.root, file.location.info())
    except FileNotFoundError:
        return True
    # Some stores, such as MinIO, list times in milliseconds but tell of one object in seconds.
    same = now.stamp == file.stamp or (not file.root.is_local and now.stamp == _to_the_second(file.stamp))
    return not same or (file.etag is not None and file.etag != _etag(file))


def _to_the_second(stamp: str) -> str:
    return stamp[:-9] + "0" * 9


def _etag(file: File) -> str:
    with explained("read", file):
        try:
            with file.root.filesystem.open_input_file(file.path) as stream:
                metadata = stream.metadata()
        except FileNotFoundError:
            return ""  # reading it will tell
    return repr(metadata.get("ETag") or metadata.get("etag"))
