"""Writing and removing files, so that a reader sees all of one or none, and one writer at a time."""

import contextlib
import logging
import os
import secrets
import time
from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyarrow import fs

from regpipe.data.location import Location, explained
from regpipe.store.syncing import make_folder, sync

TEMPORARY = r"[0-9a-f]{16}\.tmp"

_GRACE_SECONDS = 24 * 3600

log = logging.getLogger("regpipe")


def write(place: Location, data: bytes, scratch: Location, durable: bool = True) -> None:
    write_all([(place, data)], scratch, durable)


def write_all(files: Sequence[tuple[Location, bytes]], scratch: Location, durable: bool = True) -> None:
    """An object store shows an object only once it is whole. On a disk, all are whole in `scratch` before any shows."""
    if not scratch.is_local:
        for place, data in files:
            with explained("write", place):
                _put(place, data)
        return
    temporaries = [scratch / f"{secrets.token_hex(8)}.tmp" for _ in files]
    folders = {place.parent.path for place, _ in files}
    try:
        for temporary, (place, data) in zip(temporaries, files):
            with explained("write", place):
                _put(temporary, data)
                folders.update(make_folder(place.parent.path))
        with explained("write", files[0][0]):
            if durable:
                sync([temporary.path for temporary in temporaries])
            for temporary, (place, _) in zip(temporaries, files):
                os.replace(temporary.path, place.path)
            if durable:
                sync(folders)
    except BaseException:
        for temporary in temporaries:
            with contextlib.suppress(OSError):
                os.remove(temporary.path)
        raise


def _put(place: Location, data: bytes) -> None:
    with place.filesystem.open_output_stream(place.path, compression=None) as stream:
        stream.write(data)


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
        sync(make_folder(folder.path))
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
