"""Folders as Spark's structured streaming writes them."""

import json
import shutil
from urllib.parse import quote

import pytest

from tests.data.support import LINE, count, estimates, lay_out, line, refusal

ORPHAN = {"x": [1, 2], "y": [9.0, 0.0]}
ORIGIN = "hdfs://name:8020/first%20home/table"


def log(table, batch, added, deleted=(), origin=ORIGIN):
    actions = [(name, "add") for name in added] + [(name, "delete") for name in deleted]
    status = {"size": 1, "isDir": False, "modificationTime": 0, "blockReplication": 1, "blockSize": 1}
    entries = [{"path": f"{origin}/{quote(name, '/=+é')}", **status, "action": action} for name, action in actions]
    (table / "_spark_metadata").mkdir(exist_ok=True)
    (table / "_spark_metadata" / batch).write_text("\n".join(["v1", *map(json.dumps, entries)]))


@pytest.fixture
def table(tmp_path):
    """Two batches and an empty one, beside the files of tasks that failed."""
    files = {"k=1/a.parquet": line(1, 2), "k=1/b.parquet": line(3), "k=2/c.parquet": line(4, 5)}
    table = lay_out(tmp_path / "lake" / "table", files | {"k=1/lost.parquet": ORPHAN, "k=3/lost.parquet": ORPHAN})
    log(table, "0", ["k=1/a.parquet", "k=2/c.parquet"])
    log(table, "1", [])
    log(table, "2", ["k=1/b.parquet"])
    for scratch in (".0.crc", ".3.1f0c.tmp", "..3.1f0c.tmp.crc", "3.tmp"):
        log(table, scratch, ["k=3/lost.parquet"])
    return table


PARTS = [("", 5), ("..", 5), ("../*", 5), ("**/*.parquet", 5), ("k=1", 3), ("k=1/*.parquet", 3), ("k=1/a.parquet", 2)]


@pytest.mark.parametrize(("part", "rows"), PARTS)
def test_only_listed_files_are_read_however_the_table_is_reached(table, part, rows):
    assert (estimates(table / part), count(table / part, where="k > 0")) == (LINE, rows)


def test_in_a_store(table, bucket):
    for path in table.rglob("*"):
        if path.is_file():
            bucket.client.upload_file(str(path), bucket.name, f"lake/table/{path.relative_to(table)}")
    parts = {"": 5, "/table": 5, "/table/k=1": 3, "/table/*/*.parquet": 5, "/table/k=1/a.parquet": 2}
    assert {part: count(f"{bucket.url}/lake{part}") for part in parts} == parts
    assert "not a live file" in refusal(f"{bucket.url}/lake/table/k=1/lost.parquet")


def test_a_named_file_must_be_listed(table):
    assert "not a live file of the Spark streaming output" in refusal(table / "k=1" / "lost.parquet")


def test_a_compacted_batch_stands_for_those_before_it(table):
    log(table, "9.compact", ["k=1/a.parquet", "k=1/lost.parquet"])
    log(table, "10", ["k=2/c.parquet"], deleted=["k=1/lost.parquet"])
    assert (estimates(table), count(table)) == (LINE, 4)


@pytest.mark.parametrize("folder", ["", "k=a b+é/", "at=06%3A00/k=50%25/"])
@pytest.mark.parametrize("origin", ["file:/old", "s3a://bucket/source=web", "file:///k=0/at=0"])
def test_wherever_the_table_was_written(tmp_path, origin, folder):
    lay_out(tmp_path, {f"{folder}a.parquet": line(1, 2, 3), f"{folder}lost.parquet": ORPHAN})
    log(tmp_path, "0", [f"{folder}a.parquet"], origin=origin)
    assert count(tmp_path) == 3


def test_another_output_within_the_folder_has_its_own_log(table):
    lay_out(table, {"k=9/a.parquet": line(1, 2), "k=9/lost.parquet": ORPHAN, "export/a.parquet": line(1, 2, 3)})
    log(table / "k=9", "0", ["a.parquet"])
    assert (count(table), count(table / "k=9"), count(table / "export")) == (5, 2, 3)


def test_a_listed_file_that_is_gone(table):
    shutil.rmtree(table / "k=2")
    assert "k=2/c.parquet is missing, but the log" in refusal(table)
    assert count(table / "k=1") == 3


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "1 is missing"),
        (b"", "does not begin with v1"),
        (b"v2\n", "does not begin with v1"),
        (b'v1\n{"path": "file:/a.parq', "1 is damaged"),
        (b'v1\n{"path": "\xff", "action": "add"}', "1 is damaged"),
        (b'v1\n{"path": "file:/a.parquet", "action": "move"}', "1 is damaged"),
    ],
)
def test_a_damaged_log(table, contents, message):
    (batch := table / "_spark_metadata" / "1").unlink()
    if contents is not None:
        batch.write_bytes(contents)
    assert message in refusal(table)


def test_a_stream_that_has_not_finished_a_batch(tmp_path):
    (lay_out(tmp_path, {"lost.parquet": ORPHAN}) / "_spark_metadata").mkdir()
    assert "no batch yet" in refusal(tmp_path)
