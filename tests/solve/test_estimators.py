import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.preprocessing import StandardScaler

import regpipe
from tests.support import column, regret, summary, write, write_split

MIXES = {"ridge": 0, "lasso": 1, "elastic_net": 0.5}


def sklearn_fit(x, y, penalty, mix, weights=None):
    """The intercept and slopes, in the columns' own units."""
    scaler = StandardScaler().fit(x, sample_weight=weights)
    total = len(y) if weights is None else weights.sum()
    model = ElasticNet(penalty, l1_ratio=mix, tol=1e-14, max_iter=10**6) if mix else Ridge(penalty * total)
    model.fit(scaler.transform(x), y, sample_weight=weights)
    slopes = model.coef_ / scaler.scale_
    return np.append(model.intercept_ - slopes @ scaler.mean_, slopes)


def design(panel):
    return np.column_stack([panel.x, panel.z, panel.year, *(panel.g == level for level in "bcd")])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("estimator", MIXES)
def test_penalties_against_scikit_learn(tmp_path, panel, estimator, weighted):
    options = {"estimator": estimator, "penalty": 0.08, "weights": "w" if weighted else None}
    fit = regpipe.fit(write_split(tmp_path, panel, 4), "y ~ x + z + year + g", **options)
    weights = panel.w.to_numpy() if weighted else None
    expected = sklearn_fit(design(panel), panel.y, 0.08, MIXES[estimator], weights)
    assert list(column(fit).values()) == pytest.approx(expected, rel=1e-7, abs=1e-10)
    assert set(column(fit, "std_error").values()) == {None}
    x, root = (
        np.column_stack([np.ones(len(panel)), design(panel)]),
        np.sqrt(panel.w.to_numpy() if weighted else np.ones(900)),
    )
    ols = np.linalg.lstsq(x * root[:, None], panel.y * root)[0]
    assert regret(fit, "estimator")[0]["regret"] == pytest.approx(
        np.mean((root * (x @ (expected - ols))) ** 2), rel=1e-6
    )


@pytest.mark.parametrize("estimator", MIXES)
def test_cross_validation_over_partitions(tmp_path, panel, estimator):
    fit = regpipe.fit(write_split(tmp_path, panel, 10), "y ~ x + z + year + g", estimator=estimator)
    path, x, y, fold = fit.path.to_pandas(), design(panel), panel.y.to_numpy(), np.arange(900) // 90 % 5
    for step in path.iloc[[5, 25, 45]].itertuples():
        fits = np.array([sklearn_fit(x[fold != k], y[fold != k], step.penalty, MIXES[estimator]) for k in range(5)])[
            fold
        ]
        assert step.loss == pytest.approx(np.mean((y - fits[:, 0] - (x * fits[:, 1:]).sum(axis=1)) ** 2), rel=1e-7)
    (chosen,) = path[path.chosen].itertuples()
    assert (chosen.loss, chosen.penalty, 1) == (path.loss.min(), summary(fit)["penalty"], summary(fit)["passes"])
    assert list(column(fit).values()) == pytest.approx(
        sklearn_fit(x, y, chosen.penalty, MIXES[estimator]), rel=1e-7, abs=1e-10
    )


@pytest.mark.parametrize("by", [None, "shop"])
def test_one_file_is_cross_validated_by_rows(tmp_path, by):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(400, 60))).add_prefix("x")
    data["y"] = 3 * data.x0 + random.normal(size=400)
    data = data.assign(shop=np.arange(400) % 2) if by else data
    fit = regpipe.fit(write(tmp_path / "one.parquet", data, row_group_size=64), "y ~ .", estimator="lasso", by=by)
    for _, path in fit.path.to_pandas().groupby("group_key", dropna=False):
        (chosen,) = path[path.chosen].itertuples()
        assert 1 <= chosen.nonzero < 20
        assert 0.8 < chosen.loss < 1.3 < path.loss.iloc[0] / 5
        assert path.loss.iloc[-1] > 1.1 * chosen.loss  # in-sample loss would only fall


@pytest.fixture
def white():
    random = np.random.default_rng(3)
    x = random.normal(size=(3000, 4))
    return pd.DataFrame(x).add_prefix("x").assign(y=x @ [1, -1, 0.5, 0] + random.normal(size=3000))


def test_orthonormal_is_the_cross_moment(white):
    fit = regpipe.fit(white, "y ~ 0 + .", estimator="orthonormal")
    x = white.drop(columns="y").to_numpy()
    assert list(column(fit).values()) == pytest.approx(x.T @ white.y / 3000)
    assert regret(fit, "bound")[0]["regret"] == pytest.approx(white.y.abs().max() ** 2 * 4 / 3000)
    assert regret(fit, "expected")[0]["regret"] is None


def test_orthonormal_takes_more_terms_than_rows():
    values = np.random.default_rng(0).normal(size=(30, 201))
    fit = regpipe.fit(pd.DataFrame(values).add_prefix("x"), "x0 ~ 0 + .", estimator="orthonormal")
    assert list(column(fit).values()) == pytest.approx(values[:, 1:].T @ values[:, 0] / 30)


def test_orthogonal_divides_by_the_diagonal(white):
    white["x0"] *= 1e6
    x = white.drop(columns="y").to_numpy()
    fit = regpipe.fit(white, "y ~ 0 + .", estimator="orthogonal")
    assert list(column(fit).values()) == pytest.approx(x.T @ white.y / (x**2).sum(axis=0))


def test_orthogonal_rotates_a_known_second_moment(tmp_path):
    folder = regpipe.simulate(tmp_path / "data", rows=20_000, terms=3, correlation=0.8)
    sigma = 0.8 ** np.abs(np.subtract.outer(range(3), range(3)))
    for known in (sigma, f"{folder}/_truth.parquet"):
        fit = regpipe.fit(folder, "y ~ 0 + .", estimator="orthogonal", second_moment=known)
        assert list(column(fit).values()) == pytest.approx(np.linalg.solve(sigma, fit.cross_moment))
    with pytest.raises(regpipe.DataError, match=r"mean of x\d × x\d is 0, but it is 0.[78].*Use ols"):
        regpipe.fit(folder, "y ~ 0 + .", estimator="orthogonal")
    with pytest.raises(regpipe.JobError, match="3 × 3, but the model has 4 terms"):
        regpipe.fit(folder, "y ~ .", estimator="orthogonal", second_moment=sigma)
    with pytest.raises(regpipe.JobError, match="not positive definite"):
        regpipe.fit(folder, "y ~ 0 + .", estimator="orthogonal", second_moment=np.ones((3, 3)))


def test_a_scaled_column_is_not_orthonormal(white):
    with pytest.raises(regpipe.DataError, match=r"mean of x2² is 1, but it is [34]"):
        regpipe.fit(white.assign(x2=2 * white.x2), "y ~ 0 + .", estimator="orthonormal")


def test_many_small_correlations_are_refused():
    random = np.random.default_rng(0)
    x = np.sqrt(0.93) * random.normal(size=(100_000, 20)) + np.sqrt(0.07) * random.normal(size=(100_000, 1))
    with pytest.raises(regpipe.DataError, match=r"too correlated.*Use ols"):
        regpipe.fit(pd.DataFrame(x).add_prefix("x").assign(y=x.sum(axis=1)), "y ~ 0 + .", estimator="orthonormal")


def test_a_refused_group_gets_a_status(white):
    white["k"] = np.arange(3000) % 2
    white.loc[white.k == 1, "x0"] *= 3
    fit = regpipe.fit(white, "y ~ 0 + .", estimator="orthonormal", by="k")
    assert [status[:11] for status in fit.summary["status"].to_pylist()] == ["ok", "`estimator`"]
    assert fit.coefficients["estimate"].null_count == 4
