"""Cutting the reading into tasks. The cuts never depend on the number of threads, so neither does the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from regpipe.data.batches import RowGroups
from regpipe.data.files import File
from regpipe.data.parquet import Footer, ParquetFile, reading

_SPLITS = 32
_LARGEST = 2**31
# Opening a file takes as long as decoding this many bytes.
_FILE_COST = 2**17


@dataclass(frozen=True)
class Split:
    """What one task reads: several small files, or some row groups of a large one."""

    row_groups: list[RowGroups]
    added: bool = False
    oversized: bool = False  # so much of the job that it must use several cores itself

    @property
    def size(self) -> float:
        return sum(own.size for own in self.row_groups)

    @property
    def cost(self) -> float:
        return self.size + _FILE_COST * len(self.row_groups)


class Splitter:
    def __init__(self, files: Sequence[File], smallest: int, split_files: bool = True) -> None:
        self.files, self.smallest, self.split_files = files, smallest, split_files
        self.total = sum(file.size + _FILE_COST for file in files)
        self.target = min(max(self.total / _SPLITS, smallest), _LARGEST)

    def splits(self, files: Sequence[File], added: bool = False) -> Iterator[Split]:
        row_groups: list[RowGroups] = []
        cost = 0.0
        for own in (own for file in files for own in self._row_groups(file)):
            if row_groups and cost + own.size > self.target:
                yield self._split(row_groups, added)
                row_groups, cost = [], 0.0
            row_groups.append(own)
            cost += own.size + _FILE_COST
        if row_groups:
            yield self._split(row_groups, added)

    def _split(self, row_groups: list[RowGroups], added: bool) -> Split:
        return Split(row_groups, added, row_groups[0].size > max(self.total / 3.5, 2 * self.smallest))

    def _row_groups(self, file: File) -> Iterator[RowGroups]:
        if file.size < 2 * self.target or not self.split_files:
            yield RowGroups(file, file.size)
            return
        if file.table is not None:
            units, footer = file.table.num_rows, None
        else:
            with reading(file):
                parquet = ParquetFile(file)
            units, footer = len(parquet.group_rows), Footer(parquet.metadata, parquet.group_rows)
        count = max(1, min(units, round(file.size / self.target)))
        for index in range(count):
            indices = range(units * index // count, units * (index + 1) // count)
            yield RowGroups(file, file.size * len(indices) / max(units, 1), indices, footer)
