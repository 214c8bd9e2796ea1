"""Making files and folders on a disk outlast a power cut."""

import errno
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

_AT_ONCE = 16
# Some file systems cannot sync a folder, and a folder may let us write to it but not open it.
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES)


def sync(paths: Collection[str]) -> None:
    """Wait until the disk holds these files' bytes and these folders' names. Calls made at once share one wait."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list((pool.map if len(paths) > 1 else map)(_sync, paths))


def make_folder(path: str) -> None:
    """With any parents that it lacks. A folder lasts only once its parent is synced."""
    if not os.path.isdir(path):
        make_folder(parent := os.path.dirname(path))
        os.makedirs(path, exist_ok=True)
        _sync(parent)


def _sync(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
