"""Cutting the reading into tasks. The cuts never depend on the number of threads, so neither does the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from regpipe.data.batches import RowGroups
from regpipe.data.files import File
from regpipe.data.parquet import Footer, ParquetFile, reading

_PIECES = 32
_SMALLEST, _LARGEST = 2**22, 2**31
# Opening a file takes as long as decoding this many bytes.
_FILE_COST = 2**17


@dataclass(frozen=True)
class Piece:
    shares: list[RowGroups]
    added: bool = False
    oversized: bool = False  # so much of the job that it must use several cores itself

    @property
    def size(self) -> float:
        return sum(share.size for share in self.shares)

    @property
    def cost(self) -> float:
        return self.size + _FILE_COST * len(self.shares)


class Cutter:
    def __init__(self, files: Sequence[File], split_files: bool = True) -> None:
        self.files, self.split_files = files, split_files
        self.total = sum(file.size + _FILE_COST for file in files)
        self.target = min(max(self.total / _PIECES, _SMALLEST), _LARGEST)

    def pieces(self, files: Sequence[File], added: bool = False) -> Iterator[Piece]:
        shares: list[RowGroups] = []
        cost = 0.0
        for share in (share for file in files for share in self._shares(file)):
            if shares and cost + share.size > self.target:
                yield self._piece(shares, added)
                shares, cost = [], 0.0
            shares.append(share)
            cost += share.size + _FILE_COST
        if shares:
            yield self._piece(shares, added)

    def _piece(self, shares: list[RowGroups], added: bool) -> Piece:
        return Piece(shares, added, shares[0].size > max(self.total / 3.5, 2 * _SMALLEST))

    def _shares(self, file: File) -> Iterator[RowGroups]:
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
            part = range(units * index // count, units * (index + 1) // count)
            yield RowGroups(file, file.size * len(part) / max(units, 1), part, footer)
