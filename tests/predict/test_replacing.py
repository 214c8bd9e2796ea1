"""Whatever fails as `predict` replaces its output, the old output or the new one is kept whole."""

import errno
import io
import json
import os
import re
import tempfile
import time
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

import regpipe
from regpipe.data.files import SCORED_MARKER
from regpipe.data.location import Location
from regpipe.predict import in_store
from regpipe.store import writing
from tests.store.power import Disk
from tests.support import write

OLD = {"k=1/a.parquet": [1], "k=2/a.parquet": [2]}
NEW = {"k=1/a.parquet": [3], "k=3/a.parquet": [4]}


@pytest.fixture
def score(tmp_path):
    fit = regpipe.fit(write(tmp_path / "line.parquet", {"x": [1, 2, 3], "y": [2, 4, 7]}), "y ~ x")

    def score(files, out):
        data = Path(tempfile.mkdtemp(dir=tmp_path))
        for name, values in files.items():
            write(data / name, {"x": values})
        return fit.predict(data, out if isinstance(out, Path) else f"{out.url}/scored")

    return score


@pytest.fixture
def out(bucket, score):
    score(OLD, bucket)
    return bucket


def contents(out):
    """Every file's bytes, by name. Arrow cannot open a store while the proxy holds one of its requests."""
    if isinstance(out, Path):
        return {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*") if path.is_file()}
    keys = [entry["Key"] for entry in out.client.list_objects_v2(Bucket=out.name)["Contents"]]
    return {
        key.removeprefix("scored/"): out.client.get_object(Bucket=out.name, Key=key)["Body"].read()
        for key in keys
        if not key.endswith("/")
    }


def values(data):
    return pq.ParquetFile(io.BytesIO(data)).read()["x"].to_pylist()


def shown(out):
    return {name: values(data) for name, data in contents(out).items() if name.endswith(".parquet")}


def staged(out):
    """Each output that is kept whole, found as the manual says."""
    files = contents(out)
    folders = [name.removesuffix(SCORED_MARKER) for name in files if name.endswith(f"/{SCORED_MARKER}")]
    return [
        {
            name: values(files[f"{folder}{index}"])
            for index, name in enumerate(json.loads(files[folder + SCORED_MARKER])["files"])
        }
        for folder in folders
    ]


def others(out):
    return {name for name in contents(out) if not name.endswith(".parquet")}


def assert_holds_only(out, files):
    assert (shown(out), others(out)) == (files, {"_SUCCESS", SCORED_MARKER})


def test_a_file_too_large_for_one_copy(out, score, proxy, monkeypatch):
    refused = []

    def too_large(request):
        refused.append("x-amz-copy-source" in request.headers)
        return refused[-1] and 400

    monkeypatch.setattr(in_store, "_STREAMED_BYTES", 100)
    proxy.fail = too_large
    score(NEW, out)
    assert sum(refused) == len(NEW)
    assert_holds_only(out, NEW)


def test_a_streamed_copy_that_breaks_off_shows_no_part(out, score, proxy, monkeypatch):
    def fail(request):
        later_bytes = "_staging" in request.path and request.headers.get("Range", "").startswith("bytes=100-")
        return "x-amz-copy-source" in request.headers or later_bytes

    monkeypatch.setattr(in_store, "_STREAMED_BYTES", 100)
    proxy.fail = lambda request: fail(request) and 403
    with pytest.raises(regpipe.DataError, match=f"kept whole in {out.url}/scored/_staging-"):
        score(NEW, out)
    assert (shown(out), staged(out)) == ({}, [NEW])


def test_a_run_of_over_a_day(out, score, monkeypatch):
    monkeypatch.setattr(writing, "time", SimpleNamespace(time=lambda: time.time() + 3 * 24 * 3600))
    score(NEW, out)
    assert_holds_only(out, NEW)


def state(out):
    """Which whole output there is, if the folder is not misleading."""
    found = shown(out)
    if found in (OLD, NEW):
        return "old" if found == OLD else "new"
    unmixed = found.items() <= OLD.items() or found.items() <= NEW.items()
    return "staged" if unmixed and "_SUCCESS" not in others(out) and NEW in staged(out) else "lost"


def test_a_kill_before_any_write(out, score, proxy):
    """A kill leaves the store as it is between two requests."""
    states = []
    proxy.fail = lambda request: request.command not in ("GET", "HEAD") and states.append(state(out))
    score(NEW, out)
    assert [own for own, _ in groupby(states)] == ["old", "staged", "new"]


@pytest.mark.parametrize(
    ("method", "path", "left"),
    [
        ("PUT", r"_staging-\w+/1", "old"),
        ("PUT", "scored/_regpipe", "old"),
        ("DELETE", "2/a.parquet", "staged"),
        ("PUT", "3/a.parquet", "staged"),
        ("PUT", "_SUCCESS", "new"),
    ],
)
def test_an_error_at_each_stage_and_the_run_after_it(out, score, proxy, s3_server, monkeypatch, method, path, left):
    proxy.fail = lambda request: request.command == method and re.search(path, request.path) and 403
    with pytest.raises(regpipe.DataError):
        score(NEW, out)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server)
    assert state(out) == left
    monkeypatch.setattr(writing, "_GRACE_SECONDS", -5)
    score(later := {"b.parquet": [5]}, out)
    assert_holds_only(out, later)


def test_a_second_failure_spares_what_the_first_kept(out, score, proxy, monkeypatch):
    monkeypatch.setattr(writing, "_GRACE_SECONDS", -5)
    for place in ("/k", "/_staging"):
        proxy.fail = lambda request, place=place: request.command == "PUT" and place in request.path and 403
        with pytest.raises(regpipe.DataError):
            score(NEW, out)
        assert staged(out) == [NEW]


def test_staged_files_that_vanish_leave_the_old_output(out):
    def lose_one():
        with in_store.replacing(Location.parse(f"{out.url}/scored"), list(NEW)) as (staging, targets):
            writing.write(targets[0], b"", staging)

    with pytest.raises(regpipe.TransientError, match="have been removed"):
        lose_one()
    assert_holds_only(out, OLD)


def test_two_runs_at_once_leave_no_mixture_marked_as_whole(out, score, monkeypatch):
    rival, copy = {name: [9] for name in NEW}, in_store._copy

    def interrupted(source, target):
        copy(source, target)
        monkeypatch.setattr(in_store, "_copy", copy)
        score(rival, out)

    monkeypatch.setattr(in_store, "_copy", interrupted)
    with pytest.raises(regpipe.TransientError, match="at the same time"):
        score(NEW, out)
    assert ("_SUCCESS" in others(out), staged(out)) == (False, [NEW])
    score(OLD, out)
    assert shown(out) == OLD


def test_on_a_disk_the_new_output_is_synced_before_the_old_goes(tmp_path, score, monkeypatch):
    out = tmp_path / "deep" / "scored"
    disk = Disk(tmp_path / "deep", monkeypatch)
    score(OLD, out)
    assert not disk.at_risk(out)
    old, checks = {path.stat().st_ino for path in out.rglob("*")}, []
    disk.before_removing = lambda inode: inode in old and checks.append((shown(out), disk.at_risk(out)))
    score(NEW, out)
    assert checks == [(NEW, [])] * len(old)


@pytest.mark.parametrize("made_again", [False, True])
def test_a_crash_between_the_renames_is_undone(tmp_path, score, made_again):
    out, work = tmp_path / "scored", tmp_path / ".scored.regpipe"
    score(OLD, out)
    (work / "new").mkdir(parents=True)
    out.rename(work / "old")
    if made_again:  # as a script's `mkdir -p` does
        out.mkdir()
    with pytest.raises(regpipe.DataError):
        score({"a.parquet": [1], "b.parquet": ["text"]}, out)
    assert shown(out) == OLD


def test_a_rename_that_fails_puts_the_old_output_back(tmp_path, score, monkeypatch):
    def rename(source, target, real=os.rename):
        if source.endswith("/new"):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(source, target)

    score(OLD, tmp_path / "scored")
    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(regpipe.TransientError, match="No space"):
        score(NEW, tmp_path / "scored")
    assert shown(tmp_path / "scored") == OLD
