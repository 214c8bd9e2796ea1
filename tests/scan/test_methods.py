"""Large data takes other branches than small. Small thresholds lead there, and each must give statsmodels' numbers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import regpipe
from regpipe.data import parquet
from regpipe.maths.reduction.slices import Slices
from regpipe.maths.statistic import compiled
from regpipe.scan import tasks
from tests.support import column, regret, summary, tuned, write, write_split

JOBS = {
    "plain": {"formula": "y ~ x + z"},
    "categories": {"formula": "y ~ x * g", "weights": "w", "vcov": "hc1"},
    "absorbed": {"formula": "y ~ x + z | g + shop", "cluster": "firm"},
    "by": {"formula": "y ~ x + z", "by": "g"},
    "refined": {"formula": "y ~ x + I(x + z / 100000) + g"},
}


@pytest.fixture(params=JOBS)
def job(request):
    return JOBS[request.param]


@pytest.fixture
def spy(monkeypatch):
    def install(owner, name):
        calls, real = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **options: calls.append(args) or real(*args, **options))
        return calls

    return install


def assert_right(fit, job, panel):
    rows = panel[panel.g == "d"] if "by" in job else panel
    formula = job["formula"].replace("| g + shop", "+ g + C(shop)")
    model = smf.wls(formula, rows, weights=rows.w if "weights" in job else 1.0)
    errors = {"cov_type": "HC1"} if "vcov" in job else {}
    errors |= {"cov_type": "cluster", "cov_kwds": {"groups": rows.firm}} if "cluster" in job else {}
    expected = model.fit(**errors)
    assert column(fit)["x"] == pytest.approx(expected.params["x"], rel=1e-8)  # with `by`, of the last group
    assert column(fit, "std_error")["x"] == pytest.approx(expected.bse["x"], rel=1e-6)
    assert sum(fit.summary["n"].to_pylist()) == len(panel)


def test_a_streamed_row_group(tmp_path, panel, job, spy):
    whole = spy(parquet, "_read_whole")
    streaming = tuned(whole_bytes=0, streaming_bytes=0, batch_values=100, grouped_batch_values=100)
    assert_right(streaming(write(tmp_path / "a.parquet", panel), **job), job, panel)
    assert not whole


def test_a_file_split_by_row_groups(tmp_path, panel, job, spy):
    scans, path = spy(tasks.Scanner, "_scan"), write(tmp_path / "a.parquet", panel, row_group_size=50)
    fit = tuned(smallest_split=1)(path, out=tmp_path / "out", **job)
    assert_right(fit, job, panel)
    assert len(scans) >= 10 * fit.summary["passes"][0].as_py()
    assert all(own.indices for _, split in scans for own in split.row_groups)
    assert_right(tuned(smallest_split=1)(path, out=tmp_path / "out", **job), job, panel)


def test_one_row_group_that_is_most_of_the_job(tmp_path, panel, job, spy):
    panel = pd.concat([panel] * 3)  # to outweigh the cost of opening the file
    ahead, path = spy(tasks, "_read_ahead"), write(tmp_path / "a.parquet", panel, use_dictionary=False)
    fit = tuned(smallest_split=1, whole_bytes=0, streaming_bytes=0, batch_values=800)(path, threads=2, **job)
    assert_right(fit, job, panel)
    assert ahead


@pytest.mark.parametrize("kind", ["categories", "absorbed", "by", "refined"])
def test_the_compiled_loop(tmp_path, panel, kind, spy):
    loops, data = spy(compiled, "add_by_loop"), write_split(tmp_path, panel, 3)
    by_numpy = regpipe.fit(data, **JOBS[kind])
    assert not loops
    fit = tuned(worth_compiling=1)(data, **JOBS[kind])
    assert loops
    assert_right(fit, JOBS[kind], panel)
    assert fit.coefficients.columns[2:] == by_numpy.coefficients.columns[2:]


def test_statistics_too_large_to_keep_for_each_partition(tmp_path, panel, spy):
    """The plan cannot foresee it, since only the scan finds a category's levels."""
    data, formula, joins = write_split(tmp_path / "data", panel, 30), "y ~ x + z + g", spy(Slices, "_at_stride")
    small = tuned(partition_bytes=30 * 8 * 4**2, smallest_split=1)
    fit = small(data, formula, out=tmp_path / "out")
    assert max(stride for _, stride, _ in joins) > 1
    assert_right(fit, {"formula": formula}, panel)
    assert_held_out(fit, formula, panel, rows_a_file=30)

    write(data / "part-30.parquet", new := panel.head(100))
    refit = small(data, formula, out=tmp_path / "out")
    assert summary(refit)["n"] == 1000
    (previous,) = regret(refit, "previous")
    assert previous["loss"] == pytest.approx(np.mean((new.y - smf.ols(formula, panel).fit().predict(new)) ** 2))


def test_partitions_pooled_to_fit_in_memory_when_they_are_held_out(tmp_path, panel):
    formula = "y ~ x + z + g"
    fit = tuned(partition_bytes=3 * 8 * 7**2)(write_split(tmp_path, panel, 6), formula)
    assert [row["partitions"] for row in regret(fit, "held_out")] == [2, 2, 2]
    assert_held_out(fit, formula, panel, rows_a_file=150)


def assert_held_out(fit, formula, panel, rows_a_file):
    start = 0
    for row in regret(fit, "held_out"):
        assert (row["partition"], row["n"]) == (f"part-{start // rows_a_file}.parquet", row["partitions"] * rows_a_file)
        own = panel.iloc[start : (start := start + row["n"])]
        others = smf.ols(formula, panel.drop(own.index)).fit()
        assert row["loss"] == pytest.approx(np.mean((own.y - others.predict(own)) ** 2))
    assert start == len(panel)
