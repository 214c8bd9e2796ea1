"""Each kind of regret against brute force on the raw rows."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy import stats

import regpipe
from tests.support import column, regret, tuned, write, write_split


def sample(seed=0, n=1200):
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, n))
    g = random.choice(list("bcd"), n)
    return pd.DataFrame(
        {"a": a + 50, "b": b + a, "g": g, "w": random.uniform(0.5, 2, n), "y": a - b + (g == "c") + noise}
    )


def matrix(data):
    return np.column_stack([np.ones(len(data)), data.a, data.b, data.g == "c", data.g == "d"])


def least_squares(x, y):
    beta, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
    return beta, ((y - x @ beta) ** 2).sum(), rank


def brute_force(x, y, own, beta=None):
    rest_beta, rest_rss, rest_rank = least_squares(x[~own], y[~own])
    (_, rss, rank), (_, whole_rss, whole_rank), m = least_squares(x[own], y[own]), least_squares(x, y), own.sum()
    error = y[own] - x[own] @ (rest_beta if beta is None else beta)
    extra, spare = rank + rest_rank - whole_rank, len(y) - rank - rest_rank
    loss, variance = np.mean(error**2), rss / (m - rank)
    return {
        "n": m,
        "mean_error": error @ x[own, 0] / (x[own, 0] ** 2).sum(),
        "loss": loss,
        "best_loss": rss / m,
        "regret": loss - rss / m,
        "relative_regret": (loss - rss / m - variance * rank / m) / variance,
        "p_value": stats.f.sf((whole_rss - rss - rest_rss) / extra / ((rss + rest_rss) / spare), extra, spare),
    }


def assert_row(row, expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-10)


def shares(fit, kind):
    return [row["regret"] for row in fit.directions.to_pylist() if row["kind"] == kind]


@pytest.mark.parametrize("weighted", [False, True])
def test_held_out(tmp_path, weighted):
    data = sample()
    data.loc[:199, "g"] = data.g[:200].replace("b", "c")  # the first partition lacks the reference level
    fit = regpipe.fit(write_split(tmp_path, data, 6), "y ~ a + b + g", weights="w" if weighted else None)
    root = np.sqrt(data.w.to_numpy()) if weighted else np.ones(1200)
    rows = regret(fit, "held_out")
    assert len(rows) == 6
    for index, row in enumerate(rows):
        assert row["partition"] == f"part-{index}.parquet"
        assert_row(
            row, brute_force(matrix(data) * root[:, None], data.y.to_numpy() * root, np.arange(1200) // 200 == index)
        )


def test_held_out_refits_the_estimator_in_use(tmp_path):
    data, own = sample(), np.arange(1200) < 400
    fit = regpipe.fit(write_split(tmp_path, data, 3), "y ~ a + b + g", estimator="lasso", penalty=0.2)
    others = regpipe.fit(data[~own], "y ~ a + b + g", estimator="lasso", penalty=0.2)
    assert_row(
        regret(fit, "held_out")[0], brute_force(matrix(data), data.y.to_numpy(), own, list(column(others).values()))
    )


@pytest.mark.parametrize("level", ["a", "z"])
def test_a_level_of_its_own_is_fitted_freely(tmp_path, level):
    data = sample()
    data.loc[:39, ["g", "y"]] = level, 100.0
    row = regret(regpipe.fit(write_split(tmp_path, data, 3), "y ~ a + b + g"), "held_out")[0]
    error = data.y[:400] - matrix(data[:400]) @ least_squares(matrix(data[400:]), data.y[400:])[0]
    error[:40] -= error[:40].mean()
    assert row["loss"] == pytest.approx(np.mean(error**2))
    assert "1 unseen level" in row["note"]


def test_a_partition_in_a_wildly_wrong_unit_spoils_no_number(tmp_path):
    data = sample()
    data.loc[:199, "b"] *= 1e9
    rows = regret(regpipe.fit(write_split(tmp_path, data, 6), "y ~ a + b + g"), "held_out")
    x = matrix(data)
    error = data.y[:200] - x[:200] @ least_squares(x[200:], data.y[200:])[0]
    assert rows[0]["loss"] == pytest.approx(np.mean(error**2))
    assert rows[3]["best_loss"] == pytest.approx(least_squares(x[600:800], data.y[600:800])[1] / 200)


def test_break(tmp_path):
    data = sample()
    data.loc[700:, "y"] += 0.8 * data.b[700:]
    (row,) = regret(fit := regpipe.fit(write_split(tmp_path, data, 12), "y ~ a + b + g"), "break")
    x, y = matrix(data), data.y.to_numpy()
    apart = least_squares(x[:700], y[:700])[1] + least_squares(x[700:], y[700:])[1]
    assert (row["partition"], row["regret"]) == (
        "part-7.parquet",
        pytest.approx((least_squares(x, y)[1] - apart) / 1200),
    )
    assert any("part-7.parquet" in sentence and "changed" in sentence for sentence in fit.verdict)


def test_small_partitions_are_pooled(tmp_path):
    data = sample(n=200)
    rows = regret(regpipe.fit(write_split(tmp_path, data, 20), "y ~ a + b + g"), "held_out")
    ends = [(row["partition"], row["last_partition"]) for row in rows]
    assert ends == [(f"part-{i}.parquet", f"part-{i + 4}.parquet") for i in (0, 5, 10, 15)]
    assert rows[1]["note"] == "5 partitions pooled"
    assert_row(rows[1], brute_force(matrix(data), data.y.to_numpy(), np.arange(200) // 50 == 1))


def test_too_many_partitions_are_pooled(tmp_path):
    rows = regret(tuned(max_partitions=8)(write_split(tmp_path, sample(n=3000), 50), "y ~ a + b"), "held_out")
    assert 2 <= len(rows) <= 8
    assert sum(row["n"] for row in rows) == 3000
    assert all(row["n"] == 60 or row["note"] == f"{row['n'] // 60} partitions pooled" for row in rows)


@pytest.mark.parametrize(("formula", "options"), [("y ~ a", {"by": "g"}), ("y ~ a | g", {})])
def test_kinds_that_do_not_apply_are_null_with_a_note(tmp_path, formula, options):
    fit = regpipe.fit(write_split(tmp_path / "data", sample(), 9), formula, out=tmp_path / "out", **options)
    for kind in ("held_out", "break", "previous"):
        (row,) = regret(fit, kind)
        assert (row["regret"], row["drift"]) == (None, None)
        assert "not compared" in row["note"]


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ 0 + .", "y ~ x1 + x3"])
def test_true(tmp_path, formula):
    folder = regpipe.simulate(tmp_path / "data", rows=2000, terms=3, correlation=0.5)
    fit = regpipe.fit(folder, formula, truth=folder)
    truth = pq.read_table(f"{folder}/_truth.parquet").to_pandas().dropna()
    error = np.array([column(fit).get(row.term_i, 0) - row.coefficient for row in truth.itertuples()])
    expected = error[0] ** 2 + error[1:] @ 0.5 ** np.abs(np.subtract.outer(range(3), range(3))) @ error[1:]
    assert (regret(fit, "true")[0]["regret"], sum(shares(fit, "true"))) == pytest.approx((expected, expected))


@pytest.mark.parametrize("scales", [(1, 1), (1e-11, 1e14)])
def test_directions_add_up(scales):
    data = sample()
    data[["a", "b"]] *= list(scales)
    fit = regpipe.fit(data, "y ~ a + b + g", estimator="ridge", penalty=0.5)
    assert sum(shares(fit, "estimator")) == pytest.approx(regret(fit, "estimator")[0]["regret"], rel=1e-8)
    assert sum(shares(fit, "omitted")) == pytest.approx(
        np.mean((matrix(data) @ list(column(fit).values())) ** 2), rel=1e-8
    )


def test_directions_are_the_principal_components():
    data = sample()
    fit = regpipe.fit(data, "y ~ a + b")
    variances, vectors = np.linalg.eigh(np.cov(data[["a", "b"]].T, bias=True))
    slopes = list(column(fit).values())[1:]
    assert shares(fit, "omitted") == pytest.approx([data.y.mean() ** 2, *(variances * (vectors.T @ slopes) ** 2)[::-1]])
    assert fit.directions["variance"].to_pylist()[1:] == pytest.approx(variances[::-1])
    assert fit.directions["leading_terms"].to_pylist() == ["Intercept", "b, a", "a, b"]


@pytest.mark.parametrize("folder", ["day=2", "day=9"])
def test_previous(tmp_path, folder):
    data, job = sample(), {"data": tmp_path / "data", "formula": "y ~ a + b + g", "out": tmp_path / "out"}
    data.loc[900:, "y"] += data.b[900:]
    for day in range(3):
        write(tmp_path / f"data/day={day}/old.parquet", data[300 * day : 300 * day + 300])
    assert "no earlier run" in regret(regpipe.fit(**job), "previous")[0]["note"]
    write(tmp_path / f"data/{folder}/new.parquet", data[900:])
    (row,) = regret(fit := regpipe.fit(**job), "previous")
    assert_row(row, brute_force(matrix(data), data.y.to_numpy(), np.arange(1200) >= 900))
    assert (row["partition"], row["drift"]) == (folder, True)
    assert "coefficient of b" in row["note"]
    assert sum(shares(fit, "previous")) == pytest.approx(row["regret"])
    assert "No rows were added" in regret(regpipe.fit(**job), "previous")[0]["note"]


def test_previous_survives_a_new_reference_level(tmp_path):
    data, job = sample(), {"data": tmp_path / "data", "formula": "y ~ a + b + g", "out": tmp_path / "out"}
    data.loc[1150:, ["g", "y"]] = "a", 100.0
    write(tmp_path / "data/old.parquet", data[:900])
    old = regpipe.fit(**job)
    write(tmp_path / "data/new.parquet", data[900:])
    (row,) = regret(regpipe.fit(**job), "previous")
    error = (data.y[900:] - matrix(data[900:]) @ list(column(old).values())).to_numpy().copy()
    error[250:] -= error[250:].mean()
    assert row["loss"] == pytest.approx(np.mean(error**2))
    assert "1 unseen level" in row["note"]


def test_compacted_files_are_not_new_rows(tmp_path):
    data, job = sample(), {"data": tmp_path / "data", "formula": "y ~ a + b", "out": tmp_path / "out"}
    write_split(tmp_path / "data/day=1", data, 2)
    regpipe.fit(**job)
    for file in (tmp_path / "data/day=1").iterdir():
        file.unlink()
    write(tmp_path / "data/day=1/compacted.parquet", data)
    (row,) = regret(regpipe.fit(**job), "previous")
    assert row["regret"] is None
    assert "compacted" in row["note"]
