"""Writing and removing single files, so that a reader sees all of one or none, and one writer at a time."""

import contextlib
import logging
import os
import secrets
import time
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import fs

from regpipe.data.location import Location, explained

TEMPORARY = r"[0-9a-f]{16}\.tmp"

_GRACE_SECONDS = 24 * 3600

log = logging.getLogger("regpipe")


def write(place: Location, data: bytes, scratch: Location, durable: bool = True) -> None:
    """On a disk, by way of a file in `scratch`. An object store shows an object only once it is whole."""
    with explained("write", place):
        if not place.is_local:
            with place.filesystem.open_output_stream(place.path, compression=None) as stream:
                stream.write(data)
            return
        temporary = f"{scratch.path}/{secrets.token_hex(8)}.tmp"
        try:
            with open(temporary, "xb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.makedirs(os.path.dirname(place.path), exist_ok=True)
            os.replace(temporary, place.path)
        except BaseException:
            with contextlib.suppress(OSError):
                os.remove(temporary)
            raise


def remove(place: Location) -> None:
    with explained("remove", place), contextlib.suppress(FileNotFoundError):
        place.filesystem.delete_file(place.path)


@contextlib.contextmanager
def locked(folder: Location, name: str = "lock") -> Iterator[None]:
    """On a disk, hold the operating system's lock, which ends with the process however that ends."""
    if not folder.is_local:
        yield
        return
    from filelock import FileLock, Timeout

    with explained("write to", folder):
        os.makedirs(folder.path, exist_ok=True)
        lock = FileLock((folder / name).path)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.warning("Waiting for another run that is writing to %s", folder)
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def repetitive_columns(schema: pa.Schema) -> list[str]:
    """Those worth a Parquet dictionary. Trying one on floats only takes time."""
    return [field.name for field in schema if not pa.types.is_floating(field.type)]


def is_abandoned(folder: Location, entry: fs.FileInfo) -> bool:
    """On a disk the lock keeps other writers out. An object store has none, so only age tells."""
    return folder.is_local or (entry.mtime_ns is not None and time.time() - entry.mtime_ns / 1e9 > _GRACE_SECONDS)
