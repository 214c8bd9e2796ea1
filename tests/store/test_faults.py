"""Crashes, full disks and rival writers, on a disk and on S3."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import regpipe
from regpipe.data.location import Location
from regpipe.store import writing
from regpipe.store.tables import SCHEMAS
from tests import s3
from tests.store.power import Disk
from tests.support import COMMAND, ROOT, column, write

FORMULA = "y ~ x"


@pytest.fixture(params=["disk", "moto", "minio"])
def out(request, tmp_path, monkeypatch):
    if request.param == "disk":
        return str(tmp_path / "out")
    return f"{s3.new_bucket(request.getfixturevalue(request.param), monkeypatch).url}/out"


@pytest.fixture
def data(tmp_path):
    add_file(tmp_path / "data", 0)
    return tmp_path / "data"


def add_file(data, index):
    write(data / f"{index % 3}.parquet", {"x": range(30), "y": [(index + 1) * x + x % 3 for x in range(30)]})


def published(out):
    """Open every published file, and return each table's run ids."""
    root, runs = Location.parse(out), {}
    for entry in root.entries(recursive=True):
        folder, _, name = entry.path[len(root.path) + 1 :].partition("/")
        if entry.is_file and folder != "_state" and name != "report.html":
            table = pq.read_table(pa.BufferReader((root / folder / name).read()))
            runs.setdefault(folder, set()).update(table["run_id"].to_pylist())
    return runs


def assert_whole(out, committed):
    fit = regpipe.load(out)
    assert {fit.coefficients["run_id"][0].as_py(), fit.regret["run_id"][0].as_py()} == {fit.run_id}
    assert fit.directions.num_rows == 2
    assert fit.second_moment.shape == (2, 2)
    runs = published(out)
    assert all(committed <= runs["summary"] <= runs[table] for table in ("coefficients", "regret", "directions"))
    return runs["summary"]


def assert_repaired(out, data, monkeypatch):
    monkeypatch.setattr(writing, "_GRACE_SECONDS", -5)
    fit = regpipe.fit(data, FORMULA, out=out)
    runs = published(out)
    assert runs.pop("latest") == {fit.run_id}
    assert all(own == runs["summary"] for own in runs.values())
    assert not (Location.parse(out) / "_state/tmp").entries()
    assert column(fit) == pytest.approx(column(regpipe.fit(data, FORMULA)))


def killed_at(step, data, out, environment):
    """Die just after the given write; on a disk, every other time just before its rename."""
    os.environ.update(environment)
    steps, write_file, rename = count(), writing._put, os.replace

    def tick():
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    writing._put = lambda *arguments: (write_file(*arguments), tick())
    os.replace = lambda *arguments: (tick(), rename(*arguments))
    regpipe.fit(data, FORMULA, out=out, threads=1)


def test_kill_9_at_every_write(out, data, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT)])  # the child imports this module; last, behind a wheel
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["regpipe.pipeline", "filelock", "jinja2", __name__])
    committed = {regpipe.fit(data, FORMULA, out=out).run_id}
    for step in count():
        add_file(data, step + 1)
        process = context.Process(target=killed_at, args=(step, data, out, dict(os.environ)))
        process.start()
        process.join(120)
        committed = assert_whole(out, committed)
        if process.exitcode != -signal.SIGKILL:
            break
        if step % 4 == 3:
            assert_repaired(out, data, monkeypatch)
    assert (process.exitcode, step >= 12) == (0, True)
    assert_repaired(out, data, monkeypatch)


def test_a_full_disk_at_every_write(out, data, monkeypatch, caplog):
    committed, write_file, warned = {regpipe.fit(data, FORMULA, out=out).run_id}, writing._put, 0
    for step in count():
        add_file(data, step + 1)
        writes = count()

        def filling(*arguments, step=step, writes=writes):
            if next(writes) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")
            write_file(*arguments)

        caplog.clear()
        with monkeypatch.context() as patch:
            patch.setattr(writing, "_put", filling)
            try:
                committed.add(regpipe.fit(data, FORMULA, out=out).run_id)
                told, warned = caplog.text, warned + bool(caplog.text)
            except regpipe.TransientError as error:
                told = str(error)
        assert assert_whole(out, committed) == committed  # a run exists if and only if it succeeded
        assert "://" in out or len(published(out)["latest"]) == 1
        if next(writes) <= step:
            break
        assert "No space left" in told
    assert (step >= 12, warned >= 5) == (True, True)
    assert_repaired(out, data, monkeypatch)


def test_a_commit_that_lands_in_spite_of_an_error(out, data, monkeypatch, caplog):
    def write_file(place, *arguments, real=writing.write, **options):
        real(place, *arguments, **options)
        if place.parent.path.endswith("/summary"):
            raise regpipe.TransientError("The answer was lost.")

    monkeypatch.setattr(writing, "write", write_file)
    committed = {regpipe.fit(data, FORMULA, out=out).run_id}
    assert assert_whole(out, committed) == committed == published(out)["latest"]
    assert "The answer was lost" in caplog.text


@pytest.mark.parametrize("table", ["summary", "coefficients", "directions", "effects"])
@pytest.mark.parametrize("damage", ["bytes", "columns"])
def test_a_backfill_behind_a_damaged_run(tmp_path, data, caplog, table, damage):
    def fit(as_of):
        return regpipe.fit(write(data / "0.parquet", rows), "y ~ x | g", out=out, as_of=as_of).run_id

    out, rows = tmp_path / "out", {"x": [1, 2, 3, 4, 5, 7], "y": [1, 3, 2, 5, 4, 9], "g": [1, 2] * 3}
    newer = out / table / f"{fit('2024-02-02')}.parquet"
    good = (out / "latest" / f"{table}.parquet").read_bytes()
    newer.write_bytes(b"damaged") if damage == "bytes" else write(newer, {"other": [1]})
    assert regpipe.load(out, fit("2024-02-01")).coefficients.num_rows == 1
    assert "is published, but" in caplog.text
    assert (out / "latest" / f"{table}.parquet").read_bytes() == good


def test_a_run_is_on_the_disk_before_it_counts_and_before_anything_old_goes(tmp_path, data, monkeypatch):
    out, checks = tmp_path / "deep" / "out", []
    disk = Disk(tmp_path / "deep", monkeypatch)

    def at_risk():
        return disk.at_risk(out, "*.parquet") + disk.at_risk(out, "*.model")

    def before_replacing(source, target):
        if "/statistics/" not in target:
            checks.append(disk.has_bytes(source))
        if "/summary/" in target:
            checks.append(not at_risk())

    def remove(place, real=writing.remove):
        if place.info().is_file:
            removed.append(place)
            checks.append(not at_risk() and set(disk.at_risk(out / "_state" / "statistics")) <= old)
        real(place)

    disk.before_replacing, removed = before_replacing, []
    monkeypatch.setattr(writing, "remove", remove)
    for index in (0, 3):
        old = set(out.glob("_state/statistics/*"))
        add_file(data, index)
        regpipe.fit(data, FORMULA, out=out)
        assert not at_risk() + disk.at_risk(out, "report.html")
    assert len(removed) == 2
    assert all(checks)


def test_a_write_that_the_system_cuts_short(tmp_path, data, monkeypatch):
    out = str(tmp_path / "out")
    committed = {regpipe.fit(data, FORMULA, out=out).run_id}
    arguments = ["sh", "-c", 'ulimit -f 8; exec "$@"', "-", *COMMAND, "fit", data, FORMULA, "--out", out]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert (result.returncode, "Cannot write" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert assert_whole(out, committed) == committed
    assert_repaired(out, data, monkeypatch)


def test_writers_at_once(out, data):
    script = f"import regpipe\nfor _ in range(3): print(regpipe.fit({str(data)!r}, {FORMULA!r}, out={out!r}).run_id)"
    writers = [subprocess.Popen([COMMAND[0], "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    runs = {run for writer in writers for run in writer.communicate(timeout=200)[0].split()}
    assert len(runs) == 9
    assert assert_whole(out, runs) == runs
    assert published(out)["latest"] == {max(runs)}


def test_clean_up_spares_other_peoples_files_and_live_writers(out, data):
    regpipe.fit(data, FORMULA, out=out)
    root, leftover = Location.parse(out), f"coefficients/20240101T000000Z-{'0' * 18}.parquet"
    theirs = [f"{folder}/mine.parquet" for folder in (*SCHEMAS, "latest", "_state/tmp", "_state/statistics")]
    for name in [*theirs, leftover]:
        writing.write(root / name, b"x", root / "_state/tmp")
    regpipe.fit(data, FORMULA, out=out)
    assert all((root / name).read() == b"x" for name in theirs)
    assert ((root / leftover).read() is None) == root.is_local  # in a store, its writer may be alive
