"""The folder of scored data, and the marker that tells its files from other people's."""

import re
from collections.abc import Iterator

import msgspec
from pyarrow import fs

from regpipe.data.files import SCORED_MARKER
from regpipe.data.location import Location
from regpipe.errors import JobError
from regpipe.store import writing

SUCCESS = "_SUCCESS"
STAGED = re.compile(rf"(_staging-[0-9a-f]{{16}})/(\d+|{re.escape(SCORED_MARKER)})")

type Targets = Iterator[tuple[Location, list[Location]]]
"""A staging folder, and where in it to write each file."""


class Marker(msgspec.Struct, omit_defaults=True):
    files: list[str]
    replaces: list[str] = []
    writer: str = ""

    @classmethod
    def read(cls, place: Location) -> Marker | None:
        try:
            return msgspec.json.decode(place.read() or b"", type=cls)
        except msgspec.DecodeError:
            return None

    def write(self, folder: Location) -> None:
        writing.write(folder / SCORED_MARKER, msgspec.json.encode(self), folder, durable=False)


def files_in(folder: Location) -> dict[str, fs.FileInfo]:
    return {entry.path[len(folder.path) + 1 :]: entry for entry in folder.entries(recursive=True) if entry.is_file}


def require_ours(out: Location) -> list[str]:
    """The names of the folder's files. Refuse it if it holds anything which an earlier `predict` did not write."""
    if out.info().is_file:
        raise JobError(f"`out`, {out}, is a file. Name a folder.")
    names = list(files_in(out))
    ours = set(filter(STAGED.fullmatch, names))
    for name in [SCORED_MARKER, *(name for name in ours if name.endswith(SCORED_MARKER))]:
        if marker := Marker.read(out / name):
            ours |= {*marker.files, *marker.replaces, SCORED_MARKER, SUCCESS}
    if foreign := [name for name in names if name not in ours]:
        raise JobError(f"`out`, {out}, holds {foreign[0]}, which predict did not write. Name a new or empty folder.")
    return names
