"""Absorbed effects against the same model with a dummy column for each level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import regpipe
from regpipe.maths.equations.absorb import rank, solver
from tests.support import column, summary, write_split


def with_noise(**effects):
    random = np.random.default_rng(0)
    data = pd.DataFrame(effects)
    x, noise = random.normal(size=(2, len(data)))
    return data.assign(x=x, y=x + noise + sum(np.sin(data[name]) for name in effects))


def dummies(data, effects):
    return pd.get_dummies(data[list(effects)].astype(str), dtype=float).to_numpy()


def by_dummies(data, effects):
    """x's fit within the span of the dummies, and their rank."""
    vectors, sizes, _ = np.linalg.svd(dummies(data, effects), full_matrices=False)
    return sm.OLS(data.y.to_numpy(), np.column_stack([data.x, vectors[:, sizes > 1e-9]])), int((sizes > 1e-9).sum())


row = np.arange(600)
PANELS = {
    "nested": with_noise(unit=row[:160] // 4, region=row[:160] // 8),
    "unconnected": with_noise(unit=row[:150] // 3, period=row[:150] // 6 * 3 + row[:150] % 3),
    "the same twice": with_noise(unit=row // 5, twin=row // 5),
    "age, period and cohort": with_noise(age=row % 10, period=row // 10 % 6, cohort=row % 10 - row // 10 % 6),
    "trade": with_noise(pair=row % 25, sender=row % 5 * 9 + row // 200, taker=row % 25 // 5 * 9 + row // 200),
    "two nested in one": with_noise(unit=row // 4, state=row // 40, trade=row // 4 % 7, year=row % 4),
}


@pytest.mark.parametrize("name", PANELS)
def test_the_rank_is_that_of_the_dummies(tmp_path, name):
    data, effects = PANELS[name], list(PANELS[name])[:-2]
    formula, expected = f"y ~ x | {' + '.join(effects)}", by_dummies(data, effects)[0].fit()
    fit = regpipe.fit(write_split(tmp_path, data, 3), formula)
    assert summary(fit)["df_residual"] == expected.df_resid
    assert (column(fit)["x"], column(fit, "std_error")["x"]) == pytest.approx((expected.params[0], expected.bse[0]))
    groups = pd.concat([data.assign(shop=0), data[: len(data) * 4 // 5].assign(shop=1)])
    freedom = [by_dummies(own, effects)[0].df_resid for _, own in groups.groupby("shop")]
    assert regpipe.fit(groups, formula, by="shop").summary["df_residual"].to_pylist() == freedom


@pytest.mark.parametrize("seed", range(20))
def test_sparse_panels_with_singletons(seed):
    random = np.random.default_rng(seed)
    effects = {name: random.integers(random.integers(4, 45), size=100) for name in "abcd"[: 2 + seed % 3]}
    data = with_noise(**effects)
    fit = regpipe.fit(data, f"y ~ x | {' + '.join(effects)}")
    assert summary(fit)["df_residual"] == by_dummies(data, effects)[0].df_resid


def test_beyond_what_is_cheap_the_rank_is_the_pairwise_bound(monkeypatch):
    monkeypatch.setattr(rank, "EXACT_LEVELS", 5)
    fit = regpipe.fit(PANELS["age, period and cohort"], "y ~ x | age + period + cohort")
    assert summary(fit)["rank"] == 1 + 10 + 6 + 15 - 2


@pytest.mark.parametrize(
    ("name", "cluster", "nested"),
    [
        ("nested", "region", ["unit", "region"]),
        ("nested", "unit", ["unit"]),
        ("unconnected", "unit", ["unit"]),
        ("two nested in one", "state", ["unit", "state"]),
        ("age, period and cohort", "age", ["age"]),
    ],
)
def test_clustered_errors_leave_out_the_nested_effects_together(name, cluster, nested):
    data, effects = PANELS[name], list(PANELS[name])[:-2]
    model, absorbed = by_dummies(data, effects)
    plain = model.fit(cov_type="cluster", cov_kwds={"groups": data[cluster], "use_correction": False}).bse[0]
    n, k, clusters = len(data), 1 + absorbed - by_dummies(data, nested)[1] + 1, data[cluster].nunique()
    fit = regpipe.fit(data, f"y ~ x | {' + '.join(effects)}", cluster=cluster)
    assert column(fit, "std_error")["x"] == pytest.approx(
        plain * (clusters / (clusters - 1) * (n - 1) / (n - k)) ** 0.5
    )


@pytest.mark.parametrize("options", [{}, {"vcov": "hc1"}, {"cluster": "unit"}])
@pytest.mark.parametrize("scale", [1, 0.1])
def test_a_response_that_the_effects_explain_tests_nothing(scale, options):
    data = with_noise(unit=row // 6, period=(row % 6 + row // 60) % 9)
    fit = regpipe.fit(data.assign(y=scale * data.unit**2 + scale * data.period), "y ~ x | unit + period", **options)
    assert column(fit)["x"] == pytest.approx(0, abs=1e-13)
    assert {column(fit, name)["x"] for name in ("statistic", "p_value", "conf_low")} == {None}
    assert summary(fit)["f_p_value"] is summary(fit)["within_r_squared"] is None


@pytest.mark.parametrize("offset", [0, 1e9])
def test_an_event_study_is_against_its_reference(offset):
    data = with_noise(unit=row // 6, period=row % 6)
    data["treated"] = data.unit % 2
    data["y"] += data.treated * data.period**2 + offset * data.unit
    fit = regpipe.fit(data, "y ~ treated:C(period, ref=3) | unit + period")
    means = data.assign(y=data.y - offset * data.unit).pivot_table("y", "period", "treated")
    gaps = means[1] - means[0]
    assert list(column(fit).values()) == [None if t == 3 else pytest.approx(gaps[t] - gaps[3]) for t in range(6)]
    assert set(column(fit, "reference").values()) == {"3"}
    assert None not in column(regpipe.fit(data, "y ~ treated:C(period, ref=3) | period")).values()


@pytest.mark.parametrize("estimator", ["ridge", "lasso"])
@pytest.mark.parametrize("effects", ["unit", "unit + period"])
@pytest.mark.parametrize("rows", [200, 301, 455])
def test_a_level_that_only_a_singleton_has_takes_no_part_in_a_penalty(rows, effects, estimator):
    data = with_noise(unit=np.append(row[:rows] % 20, 99), period=row[: rows + 1] % 7)
    data["g"] = np.where(data.unit == 99, "rare", np.where(data.index % 3, "a", "b"))
    fits = [regpipe.fit(own, f"y ~ x + g | {effects}", estimator=estimator, penalty=0.1) for own in (data, data[:-1])]
    assert column(fits[0]) == pytest.approx(column(fits[1]) | {"g[T.rare]": 0})


def chain(workers, width=2):
    """Each worker has two rows at each of a few neighbouring firms."""
    rows = np.arange(workers * width * 2)
    data = with_noise(worker=rows // (2 * width), firm=rows // (2 * width) + rows // 2 % width)
    return data.assign(x=data.x + 0.01 * data.worker, y=data.y + 0.01 * data.firm)


def test_a_long_chain_takes_few_iterations(monkeypatch):
    monkeypatch.setattr(solver, "MAX_ITERATIONS", 40)
    data = chain(10_000)
    # On a chain, the effects fit the mean of every pair of worker and firm.
    within = data[["x", "y"]] - data.groupby(["worker", "firm"])[["x", "y"]].transform("mean")
    slope = (within.x @ within.y) / (within.x @ within.x)
    assert column(regpipe.fit(data, "y ~ x | worker + firm"))["x"] == pytest.approx(slope, rel=1e-9)


def test_a_band_hanging_from_a_well_linked_core(monkeypatch):
    monkeypatch.setattr(solver, "PLAIN_ITERATIONS", 3)
    monkeypatch.setattr(solver, "MAX_ITERATIONS", 100)
    worker, firm = -np.random.default_rng(1).integers(150, size=(2, 1500))
    data = pd.concat([chain(300, width=3), with_noise(worker=worker, firm=firm)])
    expected = by_dummies(data, ["worker", "firm"])[0].fit().params[0]
    assert column(regpipe.fit(data, "y ~ x | worker + firm"))["x"] == pytest.approx(expected, rel=1e-9)


def test_effects_that_do_not_converge_are_an_error(monkeypatch):
    monkeypatch.setattr(solver, "MAX_ITERATIONS", 1)
    with pytest.raises(regpipe.DataError, match="did not converge"):
        regpipe.fit(chain(500), "y ~ x | worker + firm")
