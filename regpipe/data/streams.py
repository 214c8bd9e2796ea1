"""Tables and streams from other libraries, through Arrow's stream interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from regpipe.data.location import explained
from regpipe.data.types import widened
from regpipe.errors import DataError, RegpipeError

_ROW_GROUP_BYTES = 2**24


def is_lazy_frame(data: object) -> bool:
    return hasattr(type(data), "sink_parquet")


def is_in_memory(data: object) -> bool:
    """A DuckDB relation has a length too, but it is a query, whose rows may not fit in memory."""
    return hasattr(data, "__len__") and not hasattr(type(data), "sql_query")


def as_table(data: Any) -> pa.Table:
    with _converting():
        return pa.RecordBatchReader.from_stream(data).read_all()


def spool(data: Any, path: str) -> None:
    with _converting():
        if is_lazy_frame(data):
            data.sink_parquet(path)
            return
        stream = pa.RecordBatchReader.from_stream(data)
        schema = pa.schema([field.with_type(widened(field.type)) for field in stream.schema], stream.schema.metadata)
        with (
            explained("spool the stream to", path),
            pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer,
        ):
            for table in _row_groups(stream):
                writer.write_table(table.cast(schema))


def _row_groups(stream: pa.RecordBatchReader) -> Iterator[pa.Table]:
    pending, size = [], 0
    with _converting():  # or an OSError from the stream's own source would be taken for one of the disk
        for batch in stream:
            pending.append(batch)
            if (size := size + batch.get_total_buffer_size()) > _ROW_GROUP_BYTES:
                yield pa.Table.from_batches(pending)
                pending, size = [], 0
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
