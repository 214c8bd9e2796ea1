import numpy as np
import pandas as pd
import pytest

import regpipe
from regpipe.options import Study
from regpipe.synthetic.study import measure


@pytest.mark.parametrize(("design", "options"), [("gaussian", {"correlation": -0.6}), ("signs", {}), ("sparse", {})])
def test_simulated_data_follows_its_truth(tmp_path, design, options):
    folder = regpipe.simulate(tmp_path / "a", design=design, rows=400_001, terms=3, partitions=4, **options)
    data, truth = pd.read_parquet(folder), pd.read_parquet(f"{folder}/_truth.parquet").query("term_i != 'Intercept'")
    assert len(data) == 400_001
    assert [(data[row.term_i] * data[row.term_j]).mean() for row in truth.itertuples()] == pytest.approx(
        list(truth.value), abs=0.06
    )
    assert np.linalg.lstsq(data.drop(columns="y"), data.y)[0] == pytest.approx(
        truth.coefficient.dropna().to_numpy(), abs=0.01
    )


def test_the_seed_decides_the_data(tmp_path):
    first, same, other = (
        pd.read_parquet(regpipe.simulate(tmp_path / n, rows=50, seed=s)) for n, s in zip("abc", (1, 1, 2))
    )
    assert first.equals(same)
    assert not first.equals(other)
    with pytest.raises(regpipe.JobError, match="not empty"):
        regpipe.simulate(tmp_path / "a")


@pytest.mark.parametrize(
    ("design", "estimator", "expected"),
    [
        ("signs", "orthonormal", (2 - 0.6**2 - 0.3**2) / 40),
        ("gaussian", "orthonormal", (2 + 3) / 40),
        ("correlated", "ols", 2 / (40 - 3)),
        ("sparse", "orthonormal", 100 / 40),
    ],
)
def test_the_study_reproduces_the_closed_forms(design, estimator, expected):
    (row,) = measure(Study(rows=[40], terms=[2], estimators=[estimator], repeats=20_000), design).to_pylist()
    assert row["closed_form"] == pytest.approx(expected)
    assert abs(row["mean_regret"] - expected) < 4 * row["std_error"] < 0.1 * expected


def test_a_small_second_moment_of_y_does_not_bound_the_regret():
    (row,) = measure(Study(rows=[200], terms=[1], repeats=5000), "sparse").to_pylist()
    assert row["mean_regret"] == pytest.approx(99 / 200, rel=0.1)
    assert 50 * row["p_over_n"] < row["mean_regret"] < 1.1 * row["bound"]
