"""Tables and streams from other libraries, through Arrow's stream interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from regpipe.data.extensions import as_meant, meant_type
from regpipe.data.location import explained
from regpipe.data.types import is_ordered, widened
from regpipe.errors import DataError, RegpipeError

_ROW_GROUP_BYTES = 2**24


def is_lazy_frame(data: object) -> bool:
    return hasattr(type(data), "sink_parquet")


def is_in_memory(data: object) -> bool:
    """A DuckDB relation has a length too, but it is a query, whose rows may not fit in memory."""
    return hasattr(data, "__len__") and not _is_relation(data)


def _is_relation(data: object) -> bool:
    return hasattr(type(data), "sql_query")


def as_table(data: Any) -> pa.Table:
    with _converting():
        return _with_named_bins(pa.RecordBatchReader.from_stream(data).read_all())


def spool(data: Any, path: str) -> None:
    with _converting():
        if is_lazy_frame(data):
            data.sink_parquet(path)
            return
        stream = pa.RecordBatchReader.from_stream(data)
        enums = _is_relation(data)  # DuckDB's dictionaries are ENUMs, which it does not mark as ordered
        schema = _writable(stream.schema.empty_table(), enums).schema
        ordered = [field.name for field in schema if is_ordered(field.type)]
        with (
            explained("spool the stream to", path),
            pq.ParquetWriter(path, schema, compression="none", use_dictionary=ordered) as writer,
        ):
            for table in _row_groups(stream):
                writer.write_table(_writable(table, enums))


def _with_named_bins(table: pa.Table) -> pa.Table:
    """The bins of `pd.cut` become text. Only pandas makes their type, so it is at hand to spell them."""
    for index, field in enumerate(table.schema):
        values = field.type.value_type if pa.types.is_dictionary(field.type) else None
        if getattr(values, "extension_name", None) == "pandas.interval":
            named = pa.chunked_array(map(_named, table[index].chunks), pa.dictionary(pa.int32(), pa.string(), True))
            table = table.set_column(index, field.name, named)
    return table


def _named(bins: pa.DictionaryArray) -> pa.DictionaryArray:
    names = pa.array(map(str, bins.dictionary.to_pandas()), pa.string())
    return pa.DictionaryArray.from_arrays(bins.indices.cast(pa.int32()), names, ordered=True)


def _writable(table: pa.Table, enums: bool) -> pa.Table:
    table = _with_named_bins(table)
    for index, field in enumerate(table.schema):
        if pa.types.is_interval(field.type):
            durations = as_meant(table[index].combine_chunks(), meant_type(field), f"The column {field.name!r}")
            table = table.set_column(index, field.name, durations)
    fields = [field.with_type(widened(field.type, enums or is_ordered(field.type))) for field in table.schema]
    return table.cast(pa.schema(fields, table.schema.metadata))


def _row_groups(stream: pa.RecordBatchReader) -> Iterator[pa.Table]:
    """A row group holds one dictionary for a column, so a new order of categories starts another."""
    ordered = [index for index, type_ in enumerate(stream.schema.types) if is_ordered(type_)]
    pending: list[pa.RecordBatch] = []
    size = 0
    with _converting():  # or an OSError from the stream's own source would be taken for one of the disk
        for batch in stream:
            reordered = pending and any(batch[i].dictionary != pending[0][i].dictionary for i in ordered)
            if reordered or size > _ROW_GROUP_BYTES:
                yield pa.Table.from_batches(pending)
                pending, size = [], 0
            pending.append(batch)
            size += batch.get_total_buffer_size()
    yield pa.Table.from_batches(pending, stream.schema)


@contextmanager
def _converting() -> Iterator[None]:
    try:
        yield
    except MemoryError, RegpipeError:
        raise
    except Exception as error:  # each library has errors of its own
        cause = "; ".join(str(part).partition("\n")[0] for part in error.args)
        raise DataError(f"The table cannot be read as Arrow: {cause}. Pass only the columns that you use.") from error
