"""Statistics kept between runs. Everything here can be made again from the data."""

import re
from collections.abc import Container
from dataclasses import dataclass

from regpipe.data.location import Location
from regpipe.store import codec, writing

_OWN = re.compile(r"[0-9a-zTZ-]+\.(sums|basis|files)")


@dataclass(frozen=True)
class Shelf:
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
        for entry in self.folder.entries():
            name = entry.base_name
            if name not in keys and _OWN.fullmatch(name) and writing.is_abandoned(self.folder, entry):
                writing.remove(self.folder / name)
