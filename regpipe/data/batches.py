"""Files as a stream of batches that hold just the columns of a job, under the job's names for them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from regpipe.convert import to_arrow
from regpipe.data.columns import Selection
from regpipe.data.extensions import as_meant
from regpipe.data.files import File
from regpipe.data.parquet import Footer, ParquetFile, flat, reading
from regpipe.data.types import is_ordered, kind_of, noted_categories, value_type, widened
from regpipe.tuning import DEFAULT_TUNING, Tuning
from regpipe.where.condition import Condition
from regpipe.where.pruning import groups_that_may_match

# In a smaller file, looking at the statistics costs more than reading the rows.
_WORTH_PRUNING = 2**17


class RowGroups(Struct, frozen=True, gc=False):
    """A file, or a range of its row groups. In a table in memory, the range is of rows."""

    file: File
    size: float
    indices: range | None = None
    footer: Footer | None = None  # so that a file that is split is parsed once


class RowRange(Struct, frozen=True, gc=False):
    """Some consecutive rows of one file."""

    file: File
    start: int
    rows: int
    size: float  # their share of its bytes
    orders: Sequence[tuple[str, pa.Array]] = ()  # the categories of its ordered columns, which joining files would lose


@dataclass(frozen=True)
class Batch:
    columns: dict[str, pa.Array]
    ranges: list[RowRange]

    @property
    def rows(self) -> int:
        return sum(range_.rows for range_ in self.ranges)

    def cut(self, rows: int) -> Iterator[Batch]:
        """Views of about this many rows. Only a batch from one file can be much longer."""
        if len(self.ranges) > 1 or self.rows <= rows:
            yield self
            return
        (whole,), step = self.ranges, _step(self.rows, rows)
        for start in range(0, whole.rows, step):
            range_ = replace(whole, start=whole.start + start, rows=min(step, whole.rows - start), size=0)
            yield Batch({name: array.slice(start, step) for name, array in self.columns.items()}, [range_])

    def by_file(self) -> Iterator[Batch]:
        start = 0
        for range_ in self.ranges:
            yield Batch({name: array.slice(start, range_.rows) for name, array in self.columns.items()}, [range_])
            start += range_.rows


class Binding:
    """Where files of one schema keep the selected columns."""

    def __init__(self, selection: Selection, schema: pa.Schema, file: File, indices: dict[str, int]) -> None:
        self.schema, self.key_names = schema, file.keys.keys()
        fields, self.keyed = selection.bind(schema, file)
        self.stored = {name: field.name for name, field in fields.items()}
        self.nested = not set(self.stored.values()) <= set(schema.names)
        self.keys = selection.keys
        self.indices = {name: indices[field.name] for name, field in fields.items() if indices}
        self.leaves = sorted(self.indices.values())
        types = {own.name: own.type_in(fields[own.name]) for own in selection.columns if own.name in fields}
        self.recast = {name: type_ for name, type_ in types.items() if type_ != fields[name].type}
        self._categories = noted_categories(schema)
        may_be_periods = pa.int64() in map(value_type, types.values())
        self._fields = schema.remove_metadata() if may_be_periods else None
        self.ordered = [name for name, type_ in types.items() if is_ordered(type_)]
        self.text = [self.indices[name] for name, type_ in types.items() if indices and kind_of(type_) == "text"]
        fixed = [value_type(field.type) for field in fields.values() if kind_of(field.type) == "number"]
        self.width = max([8, *(type_.bit_width // 8 for type_ in fixed)])

    def has_notes_of(self, schema: pa.Schema) -> bool:
        """Equal schemas may still differ in which columns are categorical, and in what their integers count."""
        if self._fields is not None and not self._fields.equals(schema.remove_metadata(), check_metadata=True):
            return False
        return noted_categories(schema) == self._categories

    def orders(self, table: pa.Table, names: list[str]) -> list[tuple[str, pa.Array]]:
        table = flat(table) if self.nested else table
        return [(name, chunk.dictionary) for name in names for chunk in table.column(self.stored[name]).chunks]

    def batch(self, table: pa.Table, ranges: list[RowRange]) -> Batch:
        table = flat(table) if self.nested else table
        found = dict(zip(table.schema.names, table.columns))
        columns = {name: _contiguous(found[stored]) for name, stored in self.stored.items()}
        for name, type_ in self.recast.items():
            parts = Batch({name: columns[name]}, ranges).by_file()
            meant = [
                as_meant(own.columns[name], type_, f"The column {name!r} in {own.ranges[0].file}") for own in parts
            ]
            columns[name] = pa.concat_arrays(meant)
        for name, key in self.keyed.items():
            values = self.keys[key].values([range_.file.keys[key] for range_ in ranges])
            index = to_arrow(np.repeat(np.arange(len(ranges), dtype=np.int32), [range_.rows for range_ in ranges]))
            columns[name] = pa.DictionaryArray.from_arrays(index, values, safe=False)
        return Batch(columns, ranges)


class Reader:
    """Joins small files and streams large row groups in about `batch_rows` rows. Other row groups come whole."""

    def __init__(
        self,
        selection: Selection,
        condition: Condition | None,
        batch_rows: int,
        advance: Callable[[int, float], None],
        threads: bool = False,
        tuning: Tuning = DEFAULT_TUNING,
    ) -> None:
        """`advance` is told of the rows and bytes that are done with."""
        self.selection, self.condition, self.batch_rows = selection, condition, batch_rows
        self.advance, self.threads, self.tuning = advance, threads, tuning
        self.rows_read = self.rows_skipped = 0
        self._binding: Binding | None = None

    def batches(self, wanted: Sequence[RowGroups]) -> Iterator[Batch]:
        """A batch may be a view of a whole row group: let go of it before asking for the next."""
        tables: list[pa.Table] = []
        ranges: list[RowRange] = []
        rows, joining = 0, None

        def joined() -> Batch:
            nonlocal rows
            assert joining
            with reading(ranges[0].file):
                batch = joining.batch(pa.concat_tables(tables) if len(tables) > 1 else tables[0], ranges.copy())
            self.advance(rows, sum(range_.size for range_ in ranges))
            self.rows_read, rows = self.rows_read + rows, 0
            tables.clear()
            ranges.clear()
            return batch

        for row_groups in wanted:
            for binding, table, range_ in self._tables(row_groups):
                if rows and (binding is not joining or range_.rows > self.batch_rows):
                    yield joined()
                joining, rows = binding, rows + range_.rows
                tables.append(table)
                ranges.append(range_)
                del table
                if rows >= self.batch_rows // 2:
                    yield joined()
        if rows:
            yield joined()

    def _tables(self, wanted: RowGroups) -> Iterator[tuple[Binding, pa.Table, RowRange]]:
        file = wanted.file
        if file.table is not None:
            part = wanted.indices or range(file.table.num_rows)
            binding = self._bind(file.table.schema, file, None)
            table = file.table[part.start : part.stop]
            yield from self._sliced(binding, table, binding.ordered, file, part.start, wanted.size / len(part))
            return
        with reading(file):
            parquet = ParquetFile(file, wanted.footer)
            groups: Sequence[int] = wanted.indices or range(len(parquet.group_rows))
            if not (rows := sum(parquet.group_rows[group] for group in groups)):
                return
            binding = self._bind(parquet.schema, file, parquet)
            if self.condition and file.size >= _WORTH_PRUNING:
                groups = groups_that_may_match(self.condition, parquet.metadata, groups, binding.indices)
                skipped = rows - sum(parquet.group_rows[group] for group in groups)
                self.rows_skipped += skipped
                self.advance(0, wanted.size * skipped / rows)
            ordered = [name for name in binding.ordered if parquet.keeps_dictionary(groups, binding.indices[name])]
            leaves = binding.leaves or [0]  # with keys alone, some column must count the rows
            for start, table in parquet.read(
                groups, leaves, binding.text, binding.width, self.batch_rows, self.tuning, self.threads
            ):
                yield from self._sliced(binding, table, ordered, file, start, wanted.size / rows)
                del table  # or it would still be held while the next is read

    def _sliced(
        self, binding: Binding, table: pa.Table, ordered: list[str], file: File, start: int, size: float
    ) -> Iterator[tuple[Binding, pa.Table, RowRange]]:
        rows = table.num_rows
        contiguous = all(column.num_chunks == 1 for column in table.columns) if rows > self.batch_rows else True
        step = rows if contiguous else _step(rows, self.batch_rows)  # joining chunks takes a copy
        for offset in range(0, rows, step):
            part = table if step == rows else table.slice(offset, step)
            orders = binding.orders(part, ordered) if ordered else ()
            yield binding, part, RowRange(file, start + offset, part.num_rows, size * part.num_rows, orders)

    def _bind(self, schema: pa.Schema, file: File, parquet: ParquetFile | None) -> Binding:
        """Files that bind alike share one binding, which lets their rows be joined."""
        last = self._binding
        if last and last.key_names == file.keys.keys() and last.schema.equals(schema):
            if not last.has_notes_of(schema):  # which cannot change the binding, but may be refused
                self.selection.bind(parquet.described_schema() if parquet else schema, file)
            return last
        schema, indices = (parquet.described_schema(), parquet.leaf_indices()) if parquet else (schema, {})
        self._binding = Binding(self.selection, schema, file, indices)
        return self._binding


def _step(rows: int, target: int) -> int:
    return -(-rows // max(1, round(rows / target)))


def _contiguous(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    return (column.cast(wide) if (wide := widened(column.type)) != column.type else column).combine_chunks()
