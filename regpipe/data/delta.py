"""Delta tables: the log says which files are live."""

from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from regpipe.data.location import Location, explained
from regpipe.data.snapshot import Snapshot
from regpipe.data.types import kind_of
from regpipe.errors import DataError


def read_log(place: Location) -> Snapshot:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise DataError(f"{place} is a Delta table. Install regpipe with its `delta` extra to read it.") from None
    try:
        with explained("read the Delta table", place):
            table = DeltaTable(str(place), storage_options=_storage_options(place))
            _require_plain_files(table, place)
            actions = pa.table(table.get_add_actions(flatten=True))
    except DeltaError as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"Cannot read the Delta table {place}: {cause}. Export a snapshot to Parquet.") from None
    if not actions.num_rows:
        return Snapshot({})
    keys = {name: actions[f"partition.{name}"] for name in table.metadata().partition_columns}
    spelt = {name: values.cast(pa.string()).to_pylist() for name, values in keys.items()}
    paths = actions["path"].to_pylist()
    return Snapshot(
        {unquote(path): {name: values[row] for name, values in spelt.items()} for row, path in enumerate(paths)},
        {name for name, values in keys.items() if kind_of(values.type) == "text"},
    )


def _storage_options(place: Location) -> dict[str, str]:
    """`deltalake` has a client of its own, which must reach the same store."""
    options = {"AWS_REGION": region} if (region := getattr(place.filesystem, "region", "")) else {}
    if endpoint := place.options.get("endpoint_override"):
        url = endpoint if "://" in endpoint else f"{place.options.get('scheme', 'https')}://{endpoint}"
        options |= {"AWS_ENDPOINT_URL": url, "AWS_ALLOW_HTTP": str(url.startswith("http://")).lower()}
    return options


def _require_plain_files(table: Any, place: Location) -> None:
    mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    if mapped or ("deletionVectors" in (table.protocol().reader_features or ()) and _has_deletions(table)):
        raise DataError(
            f"The Delta table {place} uses {'column mapping' if mapped else 'deletion vectors'}, so its files alone "
            "would give wrong rows. Rewrite it without that feature, or export a snapshot to Parquet."
        )


def _has_deletions(table: Any) -> bool:
    return any(len(batch) for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()))
