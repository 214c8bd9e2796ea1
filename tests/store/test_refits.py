import datetime
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regpipe
from regpipe.data import batches
from regpipe.scan.tasks import Scanner
from regpipe.store import schema
from tests.support import column, summary, tuned, write


def rows(seed, n=80):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, n))
    g = random.choice(list("abcdef")[random.integers(3) :], n)
    columns = {"x": x, "z": np.where(z > 2, np.nan, z), "twin": 2 * x, "g": g, "k": random.integers(7, size=n)}
    return pd.DataFrame(columns | {"w": random.uniform(0.5, 2, n), "y": 1 + 2 * x + (g == "d") + noise})


@pytest.fixture
def job(tmp_path):
    for index in range(6):
        write(tmp_path / f"data/part-{index}.parquet", rows(index), compression="none", use_dictionary=False)
    return {"data": tmp_path / "data", "formula": "y ~ x + g", "out": tmp_path / "out"}


def files(fit):
    return fit.summary["files_read"][0].as_py(), fit.summary["files_reused"][0].as_py()


def assert_same(fit, fresh):
    compared = {
        "coefficients": ["group_key", "term", "estimate", "std_error", "aliased", "reference"],
        "summary": ["n", "n_dropped", "rank", "r_squared", "sigma", "penalty"],
        "regret": ["kind", "partition", "n", "loss", "regret", "drift"],
    }
    for table, names in compared.items():
        frames = [getattr(own, table).to_pandas() for own in (fit, fresh)]
        frames = [own[own.kind != "previous"] if table == "regret" else own for own in frames]
        pd.testing.assert_frame_equal(frames[0][names], frames[1][names], rtol=1e-7, atol=1e-10, check_dtype=False)


OPTIONS = [
    {"formula": "y ~ x + g"},
    {"formula": "y ~ x + z + g", "where": "k <> 3"},
    {"formula": "y ~ x + g + twin", "weights": "w"},
    {"formula": "y ~ x + twin | g + k", "cluster": "k"},
    {"formula": "y ~ x + z + twin", "by": "g"},
    {"formula": "y ~ x + z", "estimator": "ridge"},
]


@settings(max_examples=20)
@given(
    steps=st.lists(
        st.tuples(st.sampled_from(["write", "write", "delete", "options"]), st.integers(0, 23)), min_size=3, max_size=7
    ),
    first=st.sampled_from(OPTIONS),
    hive=st.booleans(),
    capacity=st.sampled_from([3, 1000]),
)
def test_a_refit_equals_a_fresh_fit(tmp_path_factory, steps, first, hive, capacity):
    folder, options = tmp_path_factory.mktemp("refit"), first

    def path(index):
        return folder / "data" / (f"p={index % 8}" if hive else "") / f"{index}.parquet"

    for index in range(0, 24, 3):
        write(path(index), rows(index))
    fit = tuned(max_partitions=capacity)
    fit(folder / "data", out=folder / "out", **options)
    for turn, (action, index) in enumerate(steps):
        if action == "write":
            write(path(index), rows(100 * turn + index))
        elif action == "delete":
            path(index - index % 3).unlink(missing_ok=True)
        else:
            options = OPTIONS[index % len(OPTIONS)]
        assert_same(fit(folder / "data", out=folder / "out", **options), fit(folder / "data", **options))


def test_only_what_changed_is_read(job):
    assert files(regpipe.fit(**job)) == (6, 0)
    assert files(regpipe.fit(**job)) == (0, 6)
    write(job["data"] / "part-6.parquet", rows(6))
    (job["data"] / "part-0.parquet").unlink()
    fit = regpipe.fit(**job)
    assert files(fit) == (1, 5)
    assert summary(fit)["n"] == 480
    assert len(list(job["out"].glob("_state/statistics/*.sums"))) == 6
    assert files(regpipe.fit(**job, estimator="lasso", penalty=0.1)) == (0, 6)


def test_a_file_added_to_a_shard_rereads_none_of_it(job):
    shutil.move(job["data"], job["data"].with_name("day=1"))
    job["data"].mkdir()
    shutil.move(job["data"].with_name("day=1"), job["data"])
    regpipe.fit(**job)
    write(job["data"] / "day=1/part-9.parquet", rows(9))
    assert files(regpipe.fit(**job)) == (1, 6)
    assert files(regpipe.fit(**job)) == (0, 7)


def test_an_ill_conditioned_refit_takes_one_pass(job):
    job["formula"] = "y ~ x + twin"
    assert summary(regpipe.fit(**job))["passes"] == 2
    write(job["data"] / "part-6.parquet", rows(6))
    fit = regpipe.fit(**job)
    assert (files(fit), summary(fit)["passes"]) == ((1, 6), 1)


def test_a_rewrite_with_the_same_size_and_time_is_noticed(job):
    before, path = regpipe.fit(**job), job["data"] / "part-2.parquet"
    status = path.stat()
    write(path, rows(2).assign(y=lambda t: t.y[::-1].to_numpy()), compression="none", use_dictionary=False)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    after = regpipe.fit(**job)
    assert files(after) == (1, 5)
    assert column(after) != pytest.approx(column(before))


def test_a_rewrite_on_s3_within_the_second_is_noticed(job, bucket, tmp_path):
    def upload(sign):
        path = write(tmp_path / "one.parquet", {"x": [0.0, 1, 2], "y": [0.0, 2, 4][::sign]}, compression="none")
        bucket.client.put_object(Bucket=bucket.name, Key="data/one.parquet", Body=path.read_bytes())
        head = bucket.client.head_object(Bucket=bucket.name, Key="data/one.parquet")
        return head["LastModified"], head["ContentLength"]

    for _ in range(50):  # until both uploads fall within one second
        first = upload(1)
        regpipe.fit(f"{bucket.url}/data", "y ~ x", out=job["out"])
        if upload(-1) == first:
            assert column(regpipe.fit(f"{bucket.url}/data", "y ~ x", out=job["out"]))["x"] == pytest.approx(-2)
            return
    pytest.skip("this machine is too slow to fit within a second")


@pytest.mark.parametrize("change", ["rewrite", "delete", "keep rewriting"])
def test_a_file_that_changes_during_the_scan(job, monkeypatch, change):
    path, read, changes = job["data"] / "part-3.parquet", batches.Reader.batches, []

    def changing(reader, wanted):
        if change == "keep rewriting" or not changes:
            changes.append(path.unlink() if change == "delete" else write(path, rows(50 + len(changes))))
        return read(reader, wanted)

    monkeypatch.setattr(batches.Reader, "batches", changing)
    if change == "keep rewriting":
        with pytest.raises(regpipe.TransientError, match=r"part-3.parquet changed while"):
            regpipe.fit(**job, threads=1)
    else:
        assert_same(regpipe.fit(**job, threads=1), regpipe.fit(job["data"], job["formula"]))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:90] + b"?" + data[91:]]
)
def test_damaged_state_is_rebuilt(job, damage):
    job["formula"] = "y ~ x + twin + g"
    first = regpipe.fit(**job)
    for path in (job["out"] / "_state").rglob("*.*"):
        path.write_bytes(damage(path.read_bytes()))
    assert column(regpipe.load(job["out"])) == column(first)
    again = regpipe.fit(**job)
    assert files(again) == (6, 0)
    assert_same(again, first)
    assert files(regpipe.fit(**job)) == (0, 6)


def test_state_from_a_newer_version_is_refused(job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "FORMAT", schema.FORMAT + 1)
        regpipe.fit(**job)
    with pytest.raises(regpipe.DataError, match="newer regpipe"):
        regpipe.load(job["out"])
    (job["out"] / "_state/format.json").unlink()
    with pytest.raises(regpipe.DataError, match="newer regpipe"):
        regpipe.fit(**job)


def test_an_interrupted_first_fit_resumes(job, monkeypatch):
    store, stored = Scanner.store, []

    def dying(*arguments):
        if len(stored) == 4:
            raise KeyboardInterrupt
        return stored.append(result := store(*arguments)) or result

    with monkeypatch.context() as patch:
        patch.setattr(Scanner, "store", dying)
        with pytest.raises(KeyboardInterrupt):
            regpipe.fit(**job, threads=1)
    assert not (job["out"] / "summary").exists()
    assert files(regpipe.fit(**job)) == (2, 4)


@pytest.mark.parametrize("dates", ["key", "date", "timestamp"])
def test_a_window_reuses_the_days_that_it_shares(tmp_path, dates):
    days = {datetime.date(2024, 3, 1) + datetime.timedelta(index): rows(index) for index in range(14)}
    for day, own in days.items():
        stamps = pd.Timestamp(day, tz="UTC") + pd.to_timedelta(np.arange(80) * 18, "min")
        stored = {"key": own, "date": own.assign(day=day), "timestamp": own.assign(day=stamps)}[dates]
        write(tmp_path / "data" / (f"day={day}" if dates == "key" else "") / f"{day}.parquet", stored)
    job = {"data": tmp_path / "data", "formula": "y ~ x", "out": tmp_path / "out", "window": "1w", "date_column": "day"}
    assert files(regpipe.fit(**job, as_of="2024-03-10T06:00")) == (7, 0)
    fit = regpipe.fit(**job, as_of=datetime.date(2024, 3, 11))
    assert files(fit) == (1, 6)
    assert column(fit) == pytest.approx(column(regpipe.fit(pd.concat(list(days.values())[3:10]), "y ~ x")))
    assert summary(fit)["window_start"] == datetime.datetime(2024, 3, 4, tzinfo=datetime.UTC)
    assert [row["n"] for row in fit.regret.to_pylist() if row["kind"] == "previous"] == [80]

    backfill = regpipe.fit(**job, as_of="2024-03-08")
    assert (
        regpipe.load(job["out"]).run_id
        == pd.read_parquet(job["out"] / "latest/summary.parquet").run_id[0]
        == fit.run_id
    )
    assert column(regpipe.load(job["out"], backfill.run_id)) == column(backfill)
    assert files(regpipe.fit(**job, as_of="2024-03-12")) == (1, 6)


def test_a_window_cuts_files_at_the_time_zones_midnights(tmp_path):
    stamps = pd.date_range("2024-03-01", "2024-03-20", freq="h", tz="UTC")
    write(tmp_path / "data/all.parquet", pd.DataFrame({"at": stamps, "y": np.arange(len(stamps))}))
    job = {"data": tmp_path / "data", "formula": "y ~ 1", "out": tmp_path / "out", "window": "2d", "date_column": "at"}
    for as_of, first, last in (("2024-03-12T03:00Z", "03-09", "03-10"), ("2024-03-12T05:00Z", "03-10", "03-11")):
        fit = regpipe.fit(**job, as_of=as_of, timezone="America/New_York")
        inside = np.flatnonzero(stamps.tz_convert("America/New_York").strftime("%m-%d").isin([first, last]))
        assert (summary(fit)["n"], column(fit)["Intercept"]) == (
            47,
            pytest.approx(inside.mean()),
        )  # the clocks went forward
    with pytest.raises(regpipe.DataError, match="window from 2029-12-30 up to 2030-01-01"):
        regpipe.fit(**job, as_of="2030-01-01")


@pytest.mark.parametrize("options", [{"vcov": "hc1"}, {"cluster": "k"}])
def test_a_refit_with_robust_errors_says_that_it_read_every_file(job, options):
    regpipe.fit(**job, **options)
    fit = regpipe.fit(**job, **options)
    assert files(fit) == (6, 0)
    assert "reused" not in str(fit)


LATER = {
    "another unit": lambda t: t.assign(x=t.x * 1e9, twin=t.twin * 1e9),
    "another offset": lambda t: t.assign(x=t.x + 1.7e9, twin=t.twin + 3.4e9),
    "no longer collinear": lambda t: t.assign(twin=t.w),
    "a new first level": lambda t: t.assign(g=t.g.replace("f", "0")),
    "a new last level": lambda t: t.assign(g=t.g.replace("f", "z")),
}


@pytest.mark.parametrize("replacing", [False, True])
@pytest.mark.parametrize("change", LATER)
@pytest.mark.parametrize(
    "options",
    [{"formula": "y ~ (x + twin) * g"}, {"formula": "y ~ x + twin | g"}, {"formula": "y ~ x + twin", "by": "g"}],
)
def test_a_refined_fit_follows_data_that_has_changed(job, options, change, replacing):
    regpipe.fit(**job | options)
    for path in list(job["data"].iterdir()) * replacing:
        path.unlink()
    write(job["data"] / "part-6.parquet", LATER[change](rows(6, n=300)))
    fit, fresh = regpipe.fit(**job | options), regpipe.fit(job["data"], **options)
    assert column(fit, "aliased") == column(fresh, "aliased")
    for name in ("estimate", "std_error"):
        np.testing.assert_allclose(fit.coefficients[name], fresh.coefficients[name], rtol=1e-7)


def test_statistics_that_another_release_cached_are_not_reused(job, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("regpipe.plan.plan.VERSION", "0.1.0")
        regpipe.fit(**job)
    assert files(regpipe.fit(**job)) == (6, 0)
    assert len(list(job["out"].glob("_state/statistics/*.sums"))) == 6
