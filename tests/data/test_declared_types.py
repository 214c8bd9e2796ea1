"""What a writer says of a column beyond its values: that it is categorical, a period, a bin, an INTERVAL or zoned."""

import subprocess
import sys
import uuid

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import regpipe
from tests.data.support import count, estimates, lay_out, refusal
from tests.support import column, write

CATEGORICAL = pd.DataFrame({"k": pd.Categorical([1, 2, 3]), "y": [1.0, 2.0, 6.0]})
INTEGERS = CATEGORICAL.astype({"k": int})


@pytest.mark.parametrize("formula", ["y ~ k", "y ~ ."])
def test_numbers_that_only_some_files_call_categorical(files, formula):
    data = files(CATEGORICAL, INTEGERS)
    assert all(part in refusal(data, formula) for part in ("'k'", "f0.parquet", "f1.parquet", "C(k)", "I(k)"))
    assert list(estimates(data, "y ~ C(k)").values()) == pytest.approx([1, 1, 5])
    assert estimates(data, "y ~ I(k)")["I(k)"] == pytest.approx(2.5)


def test_a_file_of_nulls_does_not_say_whether_numbers_are_categorical(files):
    assert len(estimates(files({"k": pa.nulls(1), "y": [0.0]}, CATEGORICAL), "y ~ k")) == 3


@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.parametrize(("cached", "new"), [(CATEGORICAL, INTEGERS), (INTEGERS, CATEGORICAL)])
def test_a_refit_sees_that_only_some_files_are_categorical(tmp_path, cached, new, name):
    data, out = lay_out(tmp_path / "data", {"m.parquet": cached}), tmp_path / "out"
    regpipe.fit(data, "y ~ k", out=out)
    write(data / f"{name}.parquet", new)
    regpipe.fit(data, "y ~ C(k)", out=out)  # whose statistics are those of a bare categorical
    assert "not categorical" in refusal(data, "y ~ k", out=out)


def periods(frequency):
    counts = [-3, 0, pd.Period("2024-02-14 05:06:07", frequency).ordinal]
    return pd.DataFrame({"p": pd.PeriodIndex.from_ordinals(counts, freq=frequency), "y": [1.0, 2.0, 4.0]})


@pytest.mark.filterwarnings("ignore:Period.*B:FutureWarning")
@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "B", "D", "h", "min", "s", "ms", "us", "ns"]
)
def test_periods_have_the_names_that_pandas_prints(tmp_path, frequency):
    frame = periods(frequency)
    expected = {f"C(p)[{period}]": y for period, y in zip(frame.p, frame.y)}
    for data in (frame, write(tmp_path / "a.parquet", frame), frame.astype({"p": "category"})):
        found = estimates(data, "y ~ 0 + C(p)")
        assert (list(found), found) == (list(expected), pytest.approx(expected))


def test_a_period_is_also_a_number_and_may_be_missing(files):
    frame = pd.DataFrame({"p": pd.PeriodIndex(["2024-01", "2024-03", None], freq="M"), "y": [1.0, 5.0, 0.0]})
    data = files(frame, frame)
    assert estimates(data, "y ~ p")["p"] == pytest.approx(2)
    fit = regpipe.fit(data, "y ~ C(p, ref='2024-03')")
    assert fit.predict(frame)["prediction"].to_pylist() == pytest.approx([1, 5, None])
    assert regpipe.fit(data, "y ~ 1", by=["p"]).groups["p"].to_pylist() == ["2024-01", "2024-03"]
    with pytest.raises(regpipe.DataError, match=r"period\[M\], but it is period\[D\]"):
        fit.predict(periods("D"))


def test_periods_in_a_process_where_pandas_has_not_registered_them(tmp_path):
    lay_out(tmp_path, {f"{name}.parquet": periods(name[-1]) for name in ("1M", "2M", "3D")})
    script = """import regpipe
fit = regpipe.fit("*M.parquet", "y ~ 0 + C(p)", where="y > 1")
print(fit.coefficients["term"].to_pylist(), fit.predict("1M.parquet")["prediction"].to_pylist())
regpipe.fit("*.parquet", "y ~ p")"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert result.stdout == "['C(p)[1970-01]', 'C(p)[2024-02]'] [None, 2.0, 4.0]\n"
    assert "period[D] in" in result.stderr


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (periods("M"), periods("D")),
        (periods("M"), {"p": [649], "y": [1.0]}),
        ({"p": pa.array([uuid.UUID(int=1).bytes], pa.uuid()), "y": [1.0]}, {"p": [str(uuid.UUID(int=1))], "y": [1.0]}),
    ],
    ids=["frequencies", "period and integer", "UUID and text"],
)
def test_values_that_cannot_be_matched_across_files_are_refused(files, first, second):
    assert all(part in refusal(files(first, second), "y ~ C(p)") for part in ("'p'", "f0.parquet", "f1.parquet"))


BINS = {
    "cut": lambda frame: frame,
    "stream": lambda frame: pa.table(frame).to_reader(max_chunksize=2),
}


def binned():
    return pd.DataFrame({"b": pd.cut([150, 15, 50, 15, -1], [0, 10, 20, 100, 200]), "y": [7.0, 1.0, 4.0, 3.0, 9.0]})


@pytest.mark.parametrize("kind", BINS)
def test_bins_have_the_names_that_pandas_prints(tmp_path, kind):
    fit = regpipe.fit(BINS[kind](binned()), "y ~ 0 + b")
    assert column(fit) == pytest.approx({"b[(10, 20]]": 2, "b[(20, 100]]": 4, "b[(100, 200]]": 7})
    assert fit.predict(binned()[:0]).num_rows == 0
    fit.predict(binned(), tmp_path / "scored")
    found = pd.read_parquet(tmp_path / "scored").prediction
    assert list(found) == pytest.approx([7, 2, 4, 2, np.nan], nan_ok=True)


INTERVALS = """SELECT e, {'e': e} AS s, INTERVAL 1 MONTH AS m, 1 + 2 * epoch(e) AS y
    FROM (VALUES (INTERVAL 90 MINUTE), (INTERVAL '2 days 0.25 seconds'), (INTERVAL 48 HOUR), (NULL)) AS t(e)"""


@pytest.mark.parametrize("name", ["e", "s.e"])
def test_an_interval_is_seconds(tmp_path, name):
    duckdb.sql(INTERVALS).write_parquet(path := str(tmp_path / "a.parquet"))
    write(tmp_path / "b.parquet", {"e": (e := pa.array([3], pa.duration("s"))), "s": [{"e": e[0].as_py()}], "y": [7]})
    for data in (path, tmp_path, duckdb.sql(INTERVALS).to_arrow_table()):
        assert estimates(data, f"y ~ {name}") == pytest.approx({"Intercept": 1, name: 2})
    assert count(tmp_path, "y ~ 1", where=f"{name} < INTERVAL 2 HOUR") == 2
    found = regpipe.fit(tmp_path, f"y ~ {name}").predict(path)
    assert found["prediction"].to_pylist() == pytest.approx(found["y"].to_pylist())


def test_an_interval_of_a_relation_is_seconds():
    assert estimates(duckdb.sql(INTERVALS).select("e, y"), "y ~ e") == pytest.approx({"Intercept": 1, "e": 2})


def test_an_interval_of_months_is_refused_in_the_file_that_has_it(tmp_path):
    duckdb.sql(INTERVALS).select("e, y").write_parquet(str(tmp_path / "a.parquet"))
    duckdb.sql(INTERVALS).select("if(y > 0, m, e) AS e, y").write_parquet(str(tmp_path / "b.parquet"))
    assert "b.parquet has an INTERVAL of months" in refusal(tmp_path, "y ~ e")


def hours(start, count, zone):
    return {"t": pd.date_range(start, periods=count, freq="h", tz=zone), "y": np.ones(count)}


WINDOW = {"formula": "y ~ 1", "window": "2d", "date_column": "t", "as_of": "2024-01-04"}


@pytest.mark.parametrize("cached", [False, True])
def test_a_local_window_over_timestamps_with_and_without_a_zone(files, tmp_path, cached):
    data = files(hours("2024-01-02 06:00", 4, "UTC"), hours("2024-01-03 16:00", 4, None))
    options = WINDOW | ({"out": tmp_path / "out"} if cached else {})
    message = refusal(data, timezone="Asia/Tokyo", **options)
    assert all(part in message for part in ("'t'", "f0.parquet", "f1.parquet", "time zone"))
    assert count(data, **options) == 8


@pytest.mark.parametrize(("old", "new", "rows"), [(None, "UTC", 33), ("UTC", None, 24)])
def test_a_local_window_that_has_passed_the_files_of_the_other_sort(files, tmp_path, old, new, rows):
    data = files(hours("2023-01-01", 4, old), hours("2024-01-01", 48, new))
    assert count(data, timezone="Asia/Tokyo", out=tmp_path / "out", **WINDOW) == rows


@pytest.mark.parametrize(("zone", "rows"), [(None, 24), ("UTC", 33)])
def test_a_local_window_over_timestamps_of_one_sort(tmp_path, zone, rows):
    path = write(tmp_path / "a.parquet", hours("2024-01-01", 48, zone))
    assert count(path, timezone="Asia/Tokyo", out=tmp_path / "out", **WINDOW) == rows
