"""One Parquet file, read in bounded memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from regpipe.data.extensions import with_intervals
from regpipe.data.files import File, require_unchanged
from regpipe.data.location import explained, is_io_failure
from regpipe.errors import DataError
from regpipe.tuning import Tuning

MANY_COLUMNS = 24

_COLUMNS_AT_ONCE_BYTES = 2**21
_BUFFER = 2**16
_SMALL_FILE = 2**18  # is read in one call
_REMOTE_BUFFER = 2**22
_WHOLE_BATCH_ROWS = 2**18


@contextmanager
def reading(file: File) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, FileNotFoundError):
            require_unchanged([file])
        if is_io_failure(error):
            with explained("read", file):
                raise
        raise DataError(
            f"{file} is damaged, or is not Parquet: {str(error).rstrip('. ')}. Rewrite or remove it."
        ) from None


class Footer(NamedTuple):
    metadata: pq.FileMetaData
    group_rows: list[int]


class ParquetFile:
    """Uses `pq.ParquetReader`, which on small files is three times as fast as the documented `pq.ParquetFile`."""

    def __init__(self, file: File, footer: Footer | None = None) -> None:
        self.file = file
        self._remote = not file.root.is_local
        self._source = file.root.filesystem.open_input_file(file.path) if self._remote else pa.OSFile(file.path)
        if file.size <= (_REMOTE_BUFFER if self._remote else _SMALL_FILE):
            self._source, self._remote = pa.BufferReader(self._source.read_buffer(file.size)), False
        self.reader = self.open(metadata=footer and footer.metadata)
        self.metadata = self.reader.metadata
        # Some writers leave the footer's own row count at zero.
        groups = range(self.metadata.num_row_groups)
        self.group_rows = footer.group_rows if footer else [self.metadata.row_group(i).num_rows for i in groups]

    def open(self, pre_buffer: bool = False, **options: object) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        # Spark's INT96 timestamps overflow nanoseconds outside the years 1678 to 2262.
        reader.open(
            self._source,
            pre_buffer=pre_buffer,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",
            **options,
        )
        return reader

    @property
    def schema(self) -> pa.Schema:
        return self.reader.schema_arrow

    def described_schema(self) -> pa.Schema:
        """With each INTERVAL marked, which Arrow takes for any other 12 bytes."""
        schema = self.schema
        if not (paths := {leaf.path for leaf in self.metadata.schema if leaf.converted_type == "INTERVAL"}):
            return schema
        return pa.schema([with_intervals(field, paths) for field in schema], schema.metadata)

    def keeps_dictionary(self, groups: Sequence[int], leaf: int) -> bool:
        """Otherwise Arrow makes one up in the order of the rows, and still calls it ordered."""
        return all(
            self.metadata.row_group(group).column(leaf).has_dictionary_page
            for group in groups
            if self.group_rows[group]
        )

    def leaf_indices(self) -> dict[str, int]:
        return {".".join(path): index for index, path in enumerate(self.reader.column_paths)}

    def read(
        self,
        groups: Sequence[int],
        leaves: list[int],
        text: list[int],
        width: int,
        batch_rows: int,
        tuning: Tuning,
        threads: bool = False,
    ) -> Iterator[tuple[int, pa.Table]]:
        """Tables of the `leaves`, each with its first row's number. `text` leaves come as dictionaries.

        `width` is the bytes of the widest value.
        """
        remote = self._remote
        for start, run, rows in self._runs(groups, batch_rows):
            if rows * width > max(tuning.streaming_bytes, tuning.whole_bytes // len(leaves)):
                buffer = _REMOTE_BUFFER if remote else _BUFFER
                reader = self.open(metadata=self.metadata, read_dictionary=text, buffer_size=buffer)
                for index, batch in enumerate(reader.iter_batches(batch_rows, run, leaves, use_threads=threads)):
                    if index % 16 == 0 and len(leaves) > MANY_COLUMNS:  # or idle pages would add half as much again
                        pa.default_memory_pool().release_unused()
                    yield start, pa.Table.from_batches([batch])
                    start += batch.num_rows
                del reader
                continue
            reopen = text or remote
            reader = (
                self.open(metadata=self.metadata, read_dictionary=text, pre_buffer=remote) if reopen else self.reader
            )
            step = len(leaves) if remote or threads else max(1, _COLUMNS_AT_ONCE_BYTES // (rows * width))
            yield start, _read_whole(reader, run, leaves, step, threads)

    def _runs(self, groups: Sequence[int], batch_rows: int) -> Iterator[tuple[int, list[int], int]]:
        """Small row groups, several at a time: the first row's number, the groups and their rows."""
        run: list[int] = []
        start = rows = passed = position = 0
        for group in groups:
            position += sum(self.group_rows[passed:group])
            passed, size = group, self.group_rows[group]
            if run and rows + size > batch_rows:
                yield start, run, rows
                run, rows = [], 0
            if size:
                start, rows = start if run else position, rows + size
                run.append(group)
        if run:
            yield start, run, rows


def _read_whole(reader: pq.ParquetReader, run: list[int], leaves: list[int], step: int, threads: bool) -> pa.Table:
    if step >= len(leaves):
        return reader.read_row_groups(run, leaves, use_threads=threads)
    parts = [
        flat(reader.read_row_groups(run, leaves[i : i + step], use_threads=threads))
        for i in range(0, len(leaves), step)
    ]
    return pa.Table.from_arrays(
        [column for part in parts for column in part.columns], [name for p in parts for name in p.column_names]
    )


def flat(table: pa.Table) -> pa.Table:
    """With each struct's fields as columns of their own."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def schema_and_rows(file: File) -> tuple[pa.Schema, int]:
    if file.table is not None:
        return file.table.schema, file.table.num_rows
    with reading(file):
        parquet = ParquetFile(file)
        return parquet.described_schema(), sum(parquet.group_rows)


def whole_batches(file: File) -> Iterator[tuple[pa.Table, float]]:
    """All columns as they are stored, each table with its share of the rows. An empty file gives one empty table."""
    if file.table is not None:
        schema, rows = file.table.schema, file.table.num_rows
        tables = (file.table.slice(start, _WHOLE_BATCH_ROWS) for start in range(0, rows, _WHOLE_BATCH_ROWS))
    else:
        parquet = ParquetFile(file)
        schema, rows, leaves = parquet.described_schema(), sum(parquet.group_rows), parquet.metadata.num_columns
        reader = parquet.open(metadata=parquet.metadata, buffer_size=_BUFFER if file.root.is_local else _REMOTE_BUFFER)
        size = max(2**12, min(_WHOLE_BATCH_ROWS, 2**22 // max(leaves, 1)))
        batches = reader.iter_batches(size, range(len(parquet.group_rows)), use_threads=False)
        tables = (pa.Table.from_arrays(batch.columns, schema=schema) for batch in batches)
    if rows:
        yield from ((table, table.num_rows / rows) for table in tables)
    else:
        yield pa.Table.from_arrays([pa.nulls(0, type_) for type_ in schema.types], schema=schema), 1.0
