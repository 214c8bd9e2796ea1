"""Statistics kept between runs. Everything here can be made again from the data."""

import re
from collections.abc import Container
from dataclasses import dataclass

from regpipe.data.location import Location, explained
from regpipe.store import codec, writing
from regpipe.store.syncing import sync

_OWN = re.compile(r"[0-9a-zTZ-]+\.(sums|basis|files)")


@dataclass(frozen=True)
class StatisticsCache:
    folder: Location
    scratch: Location

    def keys(self) -> set[str]:
        return {entry.base_name for entry in self.folder.entries()}

    def get[T](self, key: str, type_: type[T]) -> T | None:
        return codec.decode((self.folder / key).read(), type_, self.folder / key)

    def put(self, key: str, value: object) -> None:
        # The checksum catches what a power cut leaves, so there is no need to wait for the disk.
        writing.write(self.folder / key, codec.encode(value), self.scratch, durable=False)

    def keep_only(self, keys: Container[str]) -> None:
        own = [entry for entry in self.folder.entries() if _OWN.fullmatch(entry.base_name)]
        old = [entry for entry in own if entry.base_name not in keys and writing.is_abandoned(self.folder, entry)]
        if old and self.folder.is_local:  # what takes their place must be on the disk first
            since = max(entry.mtime_ns for entry in old)
            new = [entry.path for entry in own if entry.base_name in keys and entry.mtime_ns >= since]
            with explained("write to", self.folder):
                sync([*new, self.folder.path])
        for entry in old:
            writing.remove(self.folder / entry.base_name)
