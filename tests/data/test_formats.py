import json
import struct
import zlib
from datetime import date

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.data.support import LINE, count, estimates, lay_out, line, refusal
from tests.support import write


@pytest.fixture
def table(tmp_path):
    """A partitioned table whose first rows, all wrong, were overwritten."""
    path = tmp_path / "lake" / "table"
    write_deltalake(path, pa.table({"x": [1, 2], "y": [9.0, 0.0], "k": [1, 2]}), partition_by=["k"])
    write_deltalake(path, pa.table(line(1, 2, 3, 4, 5, k=[1, 1, 1, 2, 2])), partition_by=["k"], mode="overwrite")
    return path


@pytest.mark.parametrize(
    ("part", "rows"),
    [("", 5), ("..", 5), ("../*", 5), ("**/*.parquet", 5), ("*/*", 5), ("k=1", 3), ("k=1/*.parquet", 3), ("k=[2]", 2)],
)
def test_only_live_files_are_read_however_the_table_is_reached(table, part, rows):
    assert (estimates(table / part), count(table / part, where="k > 0")) == (LINE, rows)


def test_a_link_into_a_table(table, tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "current").symlink_to(table / "k=1")
    assert count(tmp_path / "links" / "current") == count(tmp_path / "links") == 3


def test_a_named_file_must_be_live(table):
    assert count(DeltaTable(table).file_uris()) == 5
    assert "not a live file of the Delta table" in refusal(list(table.glob("k=1/*.parquet")))


def test_partition_values_come_from_the_log(tmp_path):
    values = ["New York", "a/b", "50%", "a%20b", "é=+:", "NULL", None]
    write_deltalake(tmp_path / "a b%", pa.table({"g": values, "y": range(7)}), partition_by=["g"])
    expected = {f"g[{value}]": y for y, value in enumerate(values[:-1])}
    assert estimates(tmp_path / "a b%", "y ~ 0 + g") == pytest.approx(expected)


def test_partition_keys_keep_their_declared_types(tmp_path):
    rows = {"zip": ["02134", "10001"], "day": [date(2024, 1, 1), date(2024, 1, 2)], "y": [1, 2]}
    write_deltalake(tmp_path, pa.table(rows), partition_by=["zip", "day"])
    assert estimates(tmp_path, "y ~ 0 + zip") == pytest.approx({"zip[02134]": 1, "zip[10001]": 2})
    assert count(tmp_path, "y ~ 1", where="day > DATE '2024-01-01'") == 1


def test_a_table_whose_rows_were_all_deleted(table):
    DeltaTable(table).delete()
    assert "holds no Parquet files" in refusal(table)


def test_a_damaged_log_or_a_lost_file(table):
    for path in table.glob("k=2/*.parquet"):
        path.unlink()
    assert "k=2/part-" in refusal(table)
    next((table / "_delta_log").glob("*1.json")).write_text("{ not JSON")
    assert "Cannot read the Delta table" in refusal(table)


def with_log(folder, protocol, configuration, **add):
    """A table of one file, with features that `deltalake` does not write."""
    size = write(folder / "a.parquet", line(1, 2, 3)).stat().st_size
    mapped = "delta.columnMapping.mode" in configuration
    fields = [
        {"name": name, "type": type_, "nullable": True, "metadata": notes if mapped else {}}
        for index, (name, type_) in enumerate([("x", "long"), ("y", "double")], 1)
        for notes in [{"delta.columnMapping.id": index, "delta.columnMapping.physicalName": name}]
    ]
    metadata = {"id": "1", "format": {"provider": "parquet", "options": {}}, "partitionColumns": []}
    metadata |= {"schemaString": json.dumps({"type": "struct", "fields": fields}), "configuration": configuration}
    add |= {"path": "a.parquet", "partitionValues": {}, "size": size, "modificationTime": 0, "dataChange": True}
    actions = [{"protocol": protocol}, {"metaData": metadata}, {"add": add | {"stats": '{"numRecords": 3}'}}]
    (folder / "_delta_log").mkdir()
    (folder / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
    return folder


def test_column_mapping_is_refused(tmp_path):
    configuration = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "2"}
    assert "column mapping" in refusal(
        with_log(tmp_path, {"minReaderVersion": 2, "minWriterVersion": 5}, configuration)
    )


def test_deletion_vectors_are_refused_only_when_they_delete(tmp_path):
    features = ["deletionVectors"]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    assert count(with_log(tmp_path / "whole", protocol, {})) == 3
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 1)  # a roaring bitmap of row 1
    path = tmp_path / "vector.bin"
    path.write_bytes(b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    vector = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1, "sizeInBytes": 34, "cardinality": 1}
    assert "uses deletion vectors" in refusal(with_log(tmp_path / "cut", protocol, {}, deletionVector=vector))


@pytest.mark.parametrize("part", ["..", "", "data", "data/k=1", "data/k=1/a.parquet", "data/*/*.parquet", "*/*/*"])
@pytest.mark.parametrize(("marker", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x.commit", "Hudi")])
def test_iceberg_and_hudi_are_refused_however_they_are_reached(tmp_path, marker, name, part):
    table = lay_out(tmp_path / "table", {"data/k=1/a.parquet": line(1, 2), marker: line()})
    assert f"{name} table. Its folder also holds superseded" in refusal(table / part)


def test_a_folder_that_is_merely_called_metadata(tmp_path):
    lay_out(tmp_path, {"data/a.parquet": line(1, 2), "metadata/b.parquet": line(3)})
    assert (count(tmp_path), count(tmp_path / "data")) == (3, 2)
