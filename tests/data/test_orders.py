"""Ordered categories. statsmodels, given the same rows as one ordered categorical, is the oracle."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import regpipe
from tests.data.support import estimates, lay_out, refusal
from tests.data.test_declared_types import BINS, binned
from tests.support import column, summary, tuned, write

ORDER = ["low", "mid", "high"]
TERMS = ["Intercept", "g[T.mid]", "g[T.high]"]


def rows(order, used=None, size=30):
    random = np.random.default_rng(len(order))
    g = pd.Categorical(np.resize((used or order)[::-1], size), order, ordered=True)
    return pd.DataFrame({"g": g, "x": random.normal(size=size), "y": random.normal(size=size)})


def assert_agrees(fit, frames, formula="y ~ g", order=ORDER):
    frame = pd.concat([own.astype({"g": object}) for own in frames], ignore_index=True)
    expected = smf.ols(formula, frame.assign(g=pd.Categorical(frame.g, order, ordered=True))).fit()
    assert list(column(fit).values()) == pytest.approx([expected.params[term] for term in column(fit)])
    assert [term for term in column(fit) if term[:2] == "g["] == [t for t in expected.params.index if t[:2] == "g["]
    assert fit.predict(frame)["prediction"].to_pylist() == pytest.approx(list(expected.fittedvalues))


def as_enum(frame):
    return pl.from_pandas(frame.astype({"g": str})).cast({"g": pl.Enum(ORDER)})


def written(write_to):
    return lambda frame, path: (write_to(frame, path), path)[1]


SOURCES = {
    "pandas": lambda frame, path: frame,
    "pandas file": written(lambda frame, path: frame.to_parquet(path, row_group_size=2)),
    "polars": lambda frame, path: as_enum(frame),
    "lazy": lambda frame, path: as_enum(frame).lazy(),
    "polars file": written(lambda frame, path: as_enum(frame).write_parquet(path)),
    "polars key": written(lambda frame, path: as_enum(frame).write_parquet(path, partition_by="g")),
    "duckdb": lambda frame, path: duckdb.from_df(frame),
    "stream": lambda frame, path: pa.table(frame).to_reader(max_chunksize=7),
}


@pytest.mark.parametrize("source", SOURCES)
def test_levels_follow_the_declared_order(tmp_path, source):
    fit = regpipe.fit(SOURCES[source](rows(ORDER), tmp_path / "data"), "y ~ x * g")
    assert_agrees(fit, [rows(ORDER)], "y ~ x * g")
    assert column(fit, "reference")["g[T.high]"] == "low"


def test_a_row_group_that_is_streamed_keeps_its_order(tmp_path):
    streaming = tuned(whole_bytes=0, streaming_bytes=0, batch_values=8000)
    assert list(column(streaming(write(tmp_path / "a.parquet", rows(ORDER, size=10**4)), "y ~ g"))) == TERMS


def test_ordered_numbers_in_memory():
    assert list(estimates(rows([3, 1, 2]), "y ~ g")) == ["Intercept", "g[T.1]", "g[T.2]"]


@pytest.mark.parametrize("kind", BINS)
def test_bins_are_in_order(kind):
    assert list(estimates(BINS[kind](binned()), "y ~ b")) == ["Intercept", "b[T.(20, 100]]", "b[T.(100, 200]]"]


def test_the_reference_is_the_first_level_with_rows_or_the_one_named():
    assert list(estimates(rows(["none", *ORDER]), "y ~ g", where="g <> 'none'")) == TERMS
    terms = list(estimates(rows(ORDER), "y ~ C(g, ref='mid')"))
    assert [term.partition("[")[2] for term in terms] == ["", "T.low]", "T.high]"]


SPLITS = {
    "subsets": ([rows(["mid", "high"]), rows(["low", "mid"])], ORDER),
    "linked by an unused level": ([rows(["mid", "high"], ["high"]), rows(["low", "mid"], ["low"])], ["low", "high"]),
    "undecided": ([rows(["mid", "high"]), rows(["low", "high"])], ORDER),
    "plain text": ([rows(ORDER), rows(["high", "extreme"]).astype({"g": str})], [*ORDER, "extreme"]),
}


@pytest.mark.parametrize("split", SPLITS)
def test_the_orders_of_files_are_merged(files, split):
    frames, order = SPLITS[split]
    assert_agrees(regpipe.fit(files(*frames), "y ~ g"), frames, order=order)


@pytest.mark.parametrize("cached", [0, 1])
@pytest.mark.parametrize("split", SPLITS)
def test_a_refit_remembers_the_orders(tmp_path, split, cached):
    frames, order = SPLITS[split]
    for index in (cached, 1 - cached):
        write(tmp_path / "data" / f"{index}.parquet", frames[index])
        regpipe.fit(tmp_path / "data", "y ~ g", out=tmp_path / "out")
    assert summary(regpipe.load(tmp_path / "out"))["files_reused"] == 1
    assert_agrees(regpipe.load(tmp_path / "out"), frames, order=order)


def test_the_orders_of_chunks_are_merged():
    table = pa.concat_tables(map(pa.table, SPLITS["subsets"][0]))
    assert list(estimates(table, "y ~ g")) == list(estimates(table.to_reader(), "y ~ g")) == TERMS


def test_orders_that_contradict_each_other_are_refused_where_they_matter(files):
    data = files(rows(ORDER).assign(k=0), rows(ORDER[::-1]).assign(k=1))
    assert all(part in refusal(data, "y ~ g") for part in ("'g'", "f0.parquet", "f1.parquet", "one order"))
    assert list(estimates(data, "y ~ g", where="k = 0")) == TERMS
    assert list(estimates(data, "y ~ x | g", cluster=["g"])) == ["x"]
    assert regpipe.fit(data, "y ~ x", by=["g"]).summary.num_rows == 3


def test_a_file_without_a_dictionary_has_lost_its_order(tmp_path):
    write(lay_out(tmp_path, {"a.parquet": rows(ORDER)}) / "b.parquet", rows(ORDER), use_dictionary=False)
    assert list(estimates(tmp_path, "y ~ g")) == TERMS
