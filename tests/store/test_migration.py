"""The history of a release that had fewer columns is brought up to today's, once."""

import json
import multiprocessing
import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import regpipe
from regpipe.data.location import Location
from regpipe.store import schema, writing
from regpipe.store.tables import SCHEMAS
from tests.store.test_faults import killed_at
from tests.support import ROOT, column, write

LACKED = {"summary": ["passes", "weights"], "coefficients": ["aliased"], "regret": ["relative_regret_in_slopes"]}
OLD = Path(__file__).with_name("format-1")


def earlier_release(out):
    shutil.copytree(OLD, out)
    for table, names in LACKED.items():
        for path in (out / table).iterdir():
            pq.write_table(pq.read_table(path).drop_columns(names), path)
    return out


@pytest.fixture
def out(tmp_path):
    return earlier_release(tmp_path / "out")


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "data/a.parquet", {"x": range(30), "y": [x + x % 3 for x in range(30)]})


def assert_old_runs_load(out):
    for path in OLD.glob("summary/*"):
        fit, original = regpipe.load(out, path.stem), regpipe.load(OLD, path.stem)
        for table, names in LACKED.items():
            assert getattr(fit, table).schema == SCHEMAS[table]
            assert getattr(fit, table).drop_columns(names) == getattr(original, table).drop_columns(names)
            assert all(getattr(fit, table)[name].null_count == len(getattr(fit, table)) for name in names)
        assert "dep_delay" in str(fit)


def assert_one_table_each(out):
    runs = len(list(out.glob("summary/*")))
    assert json.loads((out / "_state/format.json").read_text()) == {"format": schema.FORMAT}
    for table, names in LACKED.items():
        for frame in (pl.read_parquet(out / table), duckdb.sql(f"FROM '{out}/{table}/*.parquet'").pl()):
            assert frame.columns == SCHEMAS[table].names
            assert frame["run_id"].n_unique() == runs
            assert frame.filter(pl.col("run_id").str.starts_with("201302"))[names[0]].is_null().all()


@pytest.mark.parametrize("as_of", ["2001-01-01", "2030-01-01"], ids=["a backfill, which sorts first", "a new run"])
def test_each_folder_stays_one_table(out, data, as_of):
    regpipe.fit(data, "y ~ x", out=out, as_of=as_of)
    assert_one_table_each(out)
    assert_old_runs_load(out)
    assert pq.read_schema(out / "latest/summary.parquet") == SCHEMAS["summary"]
    written = {path: path.stat().st_mtime_ns for path in out.glob("[!l]*/*.parquet")}
    regpipe.fit(data, "y ~ x", out=out)
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_loading_writes_nothing(out, monkeypatch):
    def everything():
        return {path: path.stat().st_ctime_ns for path in [out, *out.rglob("*")]}

    before = everything()
    assert_old_runs_load(out)
    assert regpipe.load(out).predict(ROOT / "data/flights/month=01")["prediction"].null_count < 1000
    assert everything() == before


def test_a_kill_at_every_write(tmp_path, data, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT)])
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["regpipe.pipeline", "filelock", "jinja2", killed_at.__module__])
    for step in count():
        out = earlier_release(tmp_path / f"out-{step}")
        process = context.Process(target=killed_at, args=(step, data, out, dict(os.environ)))
        process.start()
        process.join(120)
        assert process.exitcode == -signal.SIGKILL
        assert_old_runs_load(out)
        finished = json.loads((out / "_state/format.json").read_text())["format"] == schema.FORMAT
        regpipe.fit(data, "y ~ x", out=out)
        assert_one_table_each(out)
        assert_old_runs_load(out)
        assert not list(out.glob("_state/tmp/*"))
        if finished:
            break
    assert step == 2 * (2 * len(LACKED) + 1)  # a write and a rename for each old file, and for the version


def test_a_damaged_table_is_left_as_it_is(out, data, caplog):
    damaged = min(out.glob("regret/*"))
    damaged.write_text("damaged")
    assert column(regpipe.fit(data, "y ~ x", out=out))["x"] == pytest.approx(1, abs=0.1)
    assert damaged.read_text() == "damaged"
    assert damaged.name in caplog.text
    assert pq.read_schema(max(out.glob("regret/2013*"))) == SCHEMAS["regret"]


def test_in_an_object_store(out, data, bucket, tmp_path):
    files = [path.relative_to(out) for path in out.rglob("*") if path.is_file()]
    root = Location.parse(f"{bucket.url}/out")
    writing.write_all([(root / str(name), (out / name).read_bytes()) for name in files], root)
    regpipe.fit(data, "y ~ x", out=f"{bucket.url}/out")
    for name in files:
        if (content := (root / str(name)).read()) is not None:
            (out / name).write_bytes(content)
    assert_one_table_each(out)
    assert_old_runs_load(f"{bucket.url}/out")
