"""What has changed since the run before."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from regpipe.data.files import File
from regpipe.plan.shards import Shard, file_digest
from regpipe.store.archive import Archive
from regpipe.store.schema import Manifest

_DIGEST = "V12"


def manifest_of(shards: list[Shard]) -> Manifest:
    digests = b"".join(digest for shard in shards for digest in shard.digests)
    folders = np.array([_folder(file) for shard in shards for file in shard.files], np.uint32)
    return Manifest(digests, folders, [len(shard.files) for shard in shards])


@dataclass(frozen=True)
class Previous:
    """The newest earlier run of the same model."""

    run_id: str
    listed: bool = False  # whether its list of files is still stored
    added: frozenset[bytes] = frozenset()  # new files, in folders that lost or rewrote none
    doubtful: int = 0  # new files in other folders, which may only hold old rows
    shard_starts: dict[bytes, list[bytes]] = field(default_factory=dict)  # its shards, by their first file


def find_previous(
    archive: Archive, run_id: str, model_id: str, shards: list[Shard], skipped: list[File]
) -> Previous | None:
    """`skipped` are files that still exist, though `where` or the window now passes them over."""
    if (earlier := next(archive.runs_of(model_id, before=run_id), None)) is None:
        return None
    if (manifest := archive.cache.get(f"{earlier}.files", Manifest)) is None:
        return Previous(earlier)
    old = np.frombuffer(manifest.digests, _DIGEST).tolist()
    current = {digest: file for shard in shards for digest, file in zip(shard.digests, shard.files)}
    lost = set(old) - current.keys()
    lost -= {file_digest(file) for file in skipped} if lost else set()
    disturbed = {folder for digest, folder in zip(old, manifest.folders.tolist()) if digest in lost} if lost else set()
    new = current.keys() - old
    added = frozenset(digest for digest in new if _folder(current[digest]) not in disturbed)
    ends = np.cumsum(manifest.sizes).tolist()
    starts = {old[start]: old[start:end] for start, end in zip([0, *ends], ends)}
    return Previous(earlier, True, added, len(new) - len(added), starts)


def _folder(file: File) -> int:
    return zlib.crc32(file.path.rpartition("/")[0].encode(errors="surrogateescape"))
