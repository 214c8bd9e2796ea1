"""Shards: runs of files whose statistics are cached together.

Their boundaries depend only on paths and sizes, so a refit cuts as a fresh fit would. New files seldom move one: only
when the data has doubled do shards join.
"""

import hashlib
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from regpipe.data.files import File
from regpipe.maths.columns.layout import Layout
from regpipe.tuning import Tuning

_POOLS = 128
# Statistics by group or by absorbed level can be as large as the data, and no partition needs its own.
_GROUPED_SHARDS = 32
_SMALLEST_CUT = 2**26


@dataclass(frozen=True)
class PartitionRange:
    """One partition, or some neighbours that share a statistic."""

    first: str
    last: str
    count: int

    @classmethod
    def spanning(cls, ranges: Sequence[PartitionRange]) -> PartitionRange:
        return cls(ranges[0].first, ranges[-1].last, sum(own.count for own in ranges))


@dataclass(frozen=True)
class Shard:
    partition: int  # an index into the plan's partitions
    files: list[File]
    digests: list[bytes]


def digest(*parts: object) -> bytes:
    return _hashed(repr(parts))


def file_digest(file: File) -> bytes:
    return _hashed(f"{file.path}\0{file.stamp}\0{file.etag}")


def _hashed(text: str) -> bytes:
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).digest()[:12]


def make_shards(files: list[File], layout: Layout, tuning: Tuning) -> tuple[list[Shard], list[PartitionRange]]:
    """And the partitions that they belong to. A model that compares none has them all as one."""
    capacity = tuning.partition_capacity(layout.plain + 1) if layout.pooled else _GROUPED_SHARDS
    shards: list[Shard] = []
    partitions: list[PartitionRange] = []
    for own in _cut(files, capacity):
        covered = PartitionRange(own[0].partition, own[-1].partition, len({file.partition for file in own}))
        if not partitions or (layout.pooled and covered != partitions[-1]):
            partitions.append(covered)
        shards.append(Shard(len(partitions) - 1, own, [file_digest(file) for file in own]))
    return shards, partitions


def _cut(files: list[File], capacity: int) -> Iterator[list[File]]:
    """Cut where a path's hash is small. The odds are powers of two, so coarser cuts are among the finer ones."""
    partitions = [list(own) for _, own in groupby(files, key=attrgetter("partition"))]
    if len(partitions) > capacity:
        stride, pool = _power_of_two(len(partitions) / min(capacity, _POOLS)), []
        for own in partitions:
            pool += own
            if _chance(own[0].partition) < 1 / stride or own is partitions[-1]:
                yield pool
                pool = []
        return
    target = _power_of_two(max(_SMALLEST_CUT, sum(file.size for file in files) / capacity))
    for own in partitions:
        ends = [index + 1 for index, file in enumerate(own[:-1]) if _chance(file.name) < file.size / target]
        yield from (own[start:end] for start, end in zip([0, *ends], [*ends, len(own)]))


def _power_of_two(at_least: float) -> int:
    return 2 ** math.ceil(math.log2(at_least))


def _chance(name: str) -> float:
    """Uniform on [0, 1). The multiplier scrambles the CRC, whose bits follow a pattern in numbered names."""
    return zlib.crc32(name.encode("utf-8", "surrogateescape")) * 0x9E3779B1 % 2**32 / 2**32
