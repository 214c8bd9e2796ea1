"""Delta tables: the log says which files are live."""

from urllib.parse import unquote

import pyarrow as pa

from regpipe.errors import DataError


def live_files(url: str) -> list[tuple[str, dict[str, str | None]]]:
    """Each live file's path within the table, and its partition values."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise DataError(f"{url} is a Delta table. Install regpipe with its `delta` extra to read it.") from None
    try:
        table = DeltaTable(url)
        mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        if mapped or ("deletionVectors" in (table.protocol().reader_features or ()) and _has_deletions(table)):
            raise DataError(
                f"The Delta table {url} uses {'column mapping' if mapped else 'deletion vectors'}, so its files alone "
                "would give wrong rows. Rewrite it without that feature, or export a snapshot to Parquet."
            )
        actions = pa.table(table.get_add_actions(flatten=True))
    except DeltaError as error:
        raise DataError(f"Cannot read the Delta table {url}: {error}") from None
    keys = {
        name: actions[f"partition.{name}"].cast(pa.string()).to_pylist() for name in table.metadata().partition_columns
    }
    paths = actions["path"].to_pylist()
    return [(unquote(path), {name: values[row] for name, values in keys.items()}) for row, path in enumerate(paths)]


def _has_deletions(table: object) -> bool:
    return any(len(batch) for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()))  # type: ignore[attr-defined]
