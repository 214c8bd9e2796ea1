"""What a folder holds, on a disk or in an object store."""

import os
from typing import Protocol

from pyarrow import fs

from regpipe.data.files import File, local_file, stored_file
from regpipe.data.location import Location


class Listing(Protocol):
    def entries(self, folder: str) -> dict[str, bool]:
        """Each name in a folder, and whether it is a folder."""

    def file(self, path: str) -> File: ...


def listing_of(root: Location) -> Listing:
    return _Disk(root) if root.is_local else _Store(root)


class _Disk:
    def __init__(self, root: Location) -> None:
        self.root = root

    def entries(self, folder: str) -> dict[str, bool]:
        with os.scandir(folder or "/") as entries:
            return {entry.name: entry.is_dir() for entry in entries}

    def file(self, path: str) -> File:
        return local_file(self.root, path)


class _Store:
    """Lists everything under the first folder it is asked for: a request for 1,000 keys, not one for each folder."""

    def __init__(self, root: Location) -> None:
        self.root = root
        self._listed: dict[str, dict[str, fs.FileInfo]] = {}

    def entries(self, folder: str) -> dict[str, bool]:
        if not self._listed:
            for info in self.root.at(folder).entries(recursive=True):
                parent, _, name = info.path.rpartition("/")
                self._listed.setdefault(parent, {})[name] = info
        return {name: not info.is_file for name, info in self._listed.get(folder, {}).items() if name}

    def file(self, path: str) -> File:
        folder, _, name = path.rpartition("/")
        return stored_file(self.root, self._listed.get(folder, {}).get(name) or self.root.at(path).info())
