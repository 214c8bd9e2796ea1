"""A problem that cannot be solved costs only its own numbers."""

import numpy as np
import pandas as pd
import pytest

import regpipe
from regpipe import pipeline
from tests.support import regret, write

LASSO = {"estimator": "lasso", "penalty": 1e-12}


def rows(seed, gap=1.0, n=300):
    """With a small `gap`, y follows the difference of two almost equal terms, which coordinate descent cannot find."""
    x, other, noise = np.random.default_rng(seed).normal(size=(3, n))
    return pd.DataFrame({"x": x, "z": x + gap * other, "y": other + 0.1 * noise})


def test_a_single_model_that_does_not_converge_is_an_error():
    with pytest.raises(regpipe.DataError, match="did not converge"):
        regpipe.fit(rows(0, 1e-4), "y ~ x + z", **LASSO)


def test_a_group_that_does_not_converge_has_a_status():
    data = pd.concat([rows(0).assign(g="a"), rows(1, 1e-4).assign(g="b")])
    fit = regpipe.fit(data, "y ~ x + z", by="g", **LASSO)
    good, bad = fit.summary["status"].to_pylist()
    assert good == "ok"
    assert "did not converge" in bad
    assert fit.coefficients["estimate"].is_valid().to_pylist() == [True] * 3 + [False] * 3


def test_a_held_out_fit_that_does_not_converge_is_null(tmp_path):
    write(tmp_path / "a.parquet", rows(0))
    write(tmp_path / "b.parquet", rows(1, 1e-4))
    first, second = regret(regpipe.fit(tmp_path, "y ~ x + z", **LASSO), "held_out")
    assert (first["loss"], first["note"]) == (None, "the fit on the others did not converge")
    assert second["loss"] is not None


def test_a_fold_that_does_not_converge_has_no_loss(tmp_path):
    for index in range(5):
        write(tmp_path / "data" / f"{index}.parquet", rows(index, 1e-3 if index else 1))
    fit = regpipe.fit(tmp_path / "data", "y ~ x + z", estimator="lasso", out=tmp_path / "out")
    assert 0 < fit.path["loss"].null_count < fit.path.num_rows
    assert fit.path.filter(fit.path["chosen"])["loss"].null_count == 0


def test_a_group_is_held_to_its_own_scale():
    random = np.random.default_rng(0)
    x = random.normal(size=(2, 20_000, 10))
    x[0] = 0.96**0.5 * x[0] + 0.2 * random.normal(size=(20_000, 1))  # no one correlation is large enough to refuse
    data = pd.DataFrame(x.reshape(-1, 10)).add_prefix("x")
    data = data.assign(y=data.sum(axis=1) * np.repeat([1, 1e4], 20_000), g=np.repeat(["a", "b"], 20_000))
    fit = regpipe.fit(data, "y ~ 0 + .", by="g", estimator="orthonormal")
    small, large = fit.summary["status"].to_pylist()
    assert "too correlated" in small
    assert large == "ok"
    bound = regret(fit, "bound")[1]
    assert (bound["regret"], bound["note"]) == (None, "A group's largest |y| is not kept.")


def test_truth_with_several_responses_is_refused_before_the_scan(tmp_path, monkeypatch):
    folder = regpipe.simulate(tmp_path / "data", rows=100, terms=2)
    monkeypatch.delattr(pipeline, "scan")
    with pytest.raises(regpipe.JobError, match="one response"):
        regpipe.fit(folder, "y + x2 ~ x1", truth=folder)


def test_too_many_clusters_for_so_many_terms(monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 2**30)
    rows = np.arange(400_000)
    data = pd.DataFrame({"y": np.sin(rows), "g": rows % 1000, "customer": rows})
    with pytest.raises(regpipe.LimitError, match="400,000 values of customer"):
        regpipe.fit(data, "y ~ C(g)", cluster="customer")


def test_a_ridge_too_slight_to_decide_between_collinear_terms():
    a, y = np.random.default_rng(0).normal(size=(2, 50))
    data = pd.DataFrame({"a": a, "twice": 2 * a, "flat": 1.0, "y": y})
    with pytest.raises(regpipe.DataError, match="Raise `penalty`"):
        regpipe.fit(data, "y ~ a + twice", estimator="ridge", penalty=1e-14)
    slope = regpipe.fit(data, "y ~ a + flat", estimator="ridge", penalty=0).coefficients["estimate"][1].as_py()
    assert slope == pytest.approx(np.polyfit(a, y, 1)[0])
