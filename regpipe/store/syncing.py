"""Making files and folders on a disk outlast a power cut."""

import errno
import math
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import batched

_AT_ONCE = 16
# Some file systems cannot sync a folder, and a folder may let us write to it but not open it.
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES)


def sync(paths: Collection[str]) -> None:
    """Wait until the disk holds these files' bytes and these folders' names. Calls made at once share one wait."""
    if len(paths) <= 1:
        _sync_each(paths)
        return
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(_sync_each, batched(paths, math.ceil(len(paths) / _AT_ONCE), strict=False)))


def start_syncing(path: str) -> None:
    """Have the disk begin on a file now, so that `sync` has less to wait for. Linux takes this advice that way."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def make_folder(path: str) -> list[str]:
    """With any parents that it lacks. It lasts once the folders that this returns, which gained a name, are synced."""
    if os.path.isdir(path):
        return []
    changed = [*make_folder(parent := os.path.dirname(path)), parent]
    os.makedirs(path, exist_ok=True)
    return changed


def _sync_each(paths: Collection[str]) -> None:
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _CANNOT_SYNC:
                raise
