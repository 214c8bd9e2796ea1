"""Folders that other libraries wrote with their own defaults, and their tables in memory."""

import tempfile

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import regpipe
from tests.data.support import LINE, count, estimates, line, refusal
from tests.support import column, summary


@pytest.fixture(scope="module")
def frame():
    random, n = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "y": random.normal(size=n),
            "x": np.where(random.random(n) < 0.05, np.nan, random.normal(size=n)),
            "g": pd.Categorical(random.choice(["a", "b", "c"], n)),
            "city": random.choice(np.array(["New York", "São Paulo", "Oslo", None]), n),
            "k": random.choice([1, 2, 10], n),
        }
    )
    return frame.sample(frac=0.9, random_state=0)  # an index that pandas has to store


def assert_agrees(fit, frame, **options):
    expected = smf.ols("y ~ x + g + city + k", frame).fit(**options)
    assert column(fit) == pytest.approx(expected.params.to_dict())
    assert column(fit, "std_error") == pytest.approx(expected.bse.to_dict())
    assert summary(fit)["n"] == expected.nobs


def by_duckdb(frame, path, keys):
    duckdb.from_df(frame).write_parquet(str(path), partition_by=keys)


WRITERS = {
    "pandas": lambda frame, path, keys: frame.to_parquet(path, partition_cols=keys),
    "polars": lambda frame, path, keys: pl.from_pandas(frame).write_parquet(path, partition_by=keys),
    "duckdb": by_duckdb,
    "dask": lambda frame, path, keys: dd.from_pandas(frame, npartitions=2).to_parquet(path, partition_on=keys),
}


@pytest.mark.parametrize("keys", [None, ["k"], ["city", "g"]], ids=str)
@pytest.mark.parametrize("writer", WRITERS)
def test_folders_as_they_are_written(tmp_path, frame, writer, keys):
    WRITERS[writer](frame, tmp_path / "data", keys)
    assert_agrees(regpipe.fit(tmp_path / "data", "y ~ ."), frame)
    assert count(tmp_path / "data", "y ~ 1", where="city IS NULL") == frame.city.isna().sum()


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (pd.array([1, 2, None], "Int64"), "1"),
        ([0.5, 2.0, None], "0.5"),
        (pd.array([False, True, None], "boolean"), "false"),
        (pd.to_datetime(["2024-01-01 06:00", "2024-01-02 00:00", None]), "'2024-01-01 06:00'"),
        (pd.to_datetime(["2024-01-01 06:00Z", "2024-01-02 00:00Z", None]), "'2024-01-01 06:00Z'"),
    ],
    ids=["integer", "float", "boolean", "timestamp", "zoned"],
)
@pytest.mark.parametrize("writer", WRITERS)
def test_keys_of_every_type_with_a_null(tmp_path, writer, values, first):
    WRITERS[writer](pd.DataFrame({"k": values, "y": [1.0, 2.0, 3.0]}), tmp_path / "data", ["k"])
    assert estimates(tmp_path / "data", "y ~ 1", where=f"k > {first}") == {"Intercept": 2}
    assert len(estimates(tmp_path / "data", "y ~ k")) == 2
    assert count(tmp_path / "data", "y ~ k") == 2


def in_chunks(frame):
    return pl.concat([pl.from_pandas(frame[:100]), pl.from_pandas(frame[100:])], rechunk=False)


SCHEMAS = {
    "pandas": lambda frame: frame,
    "pyarrow": pa.table,
    "batch": pa.record_batch,
    "polars": in_chunks,
    "lazy": lambda frame: in_chunks(frame).lazy(),
    "duckdb": duckdb.from_df,
    "stream": lambda frame: pa.table(frame).to_reader(max_chunksize=7),
    "polars stream": lambda frame: pa.RecordBatchReader.from_stream(in_chunks(frame)),
}


@pytest.mark.parametrize("kind", SCHEMAS)
def test_tables_and_streams(frame, kind):
    assert_agrees(regpipe.fit(SCHEMAS[kind](frame), "y ~ ."), frame)
    fit = regpipe.fit(SCHEMAS[kind](frame), "y ~ .", vcov="hc1", where="y < 1 AND city LIKE '%' AND g <> 'z'")
    assert_agrees(fit, frame[frame.y < 1], cov_type="HC1")


def test_a_stream_leaves_no_file_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert estimates(pa.table(line(1, 2, 3)).to_reader()) == LINE
    assert "no column 'z'" in refusal(pa.table(line(1, 2, 3)).to_reader(), "y ~ z")
    assert not list(tmp_path.iterdir())


def test_a_stream_that_fails_or_is_used_up():
    batch = pa.record_batch(line(1, 2, 3))

    def batches():
        yield batch
        raise ConnectionError("the database went away")

    assert "the database went away" in refusal(pa.RecordBatchReader.from_batches(batch.schema, batches()))
    assert "no rows" in refusal(pa.RecordBatchReader.from_batches(batch.schema, []))


def test_tables_that_cannot_be_used():
    assert "column z" in refusal(pd.DataFrame(line(1, 2, z=[1, "a"])))
    assert "cannot be read as Arrow" in refusal(pd.Series([1, 2]))
    assert "cannot be read as Arrow" in refusal(pl.LazyFrame(line(1, 2)).select("z"))
    assert "no rows" in refusal(pa.table(line()))
