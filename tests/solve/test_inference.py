import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import regpipe
from regpipe.maths.statistic import statistic
from tests.support import column, regret, summary, write_split

COVARIANCES = {
    "iid": ({}, "iid"),
    "hc1": ({"vcov": "hc1"}, "hetero"),
    "firm": ({"cluster": "firm"}, {"CRV1": "firm"}),
    "region": ({"cluster": ["region"]}, {"CRV1": "region"}),
    "two-way": ({"cluster": ["firm", "year"]}, {"CRV1": "firm+year"}),
}


def feols(formula, data, **options):
    pyfixest = pytest.importorskip("pyfixest", reason="pyfixest has no build for this Python")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pyfixest.feols(formula, data, demeaner=pyfixest.MapDemeaner(fixef_tol=1e-13), **options)


@pytest.mark.parametrize(
    ("formula", "options", "slope", "error"),
    [
        ("y ~ x", {}, 1.21428571, 0.236302776682),
        ("y ~ x", {"vcov": "hc1"}, 1.21428571, 0.242615815359),
        ("y ~ x", {"cluster": "g"}, 1.21428571, 0.119330729124),
        ("y ~ x | g", {}, 3.5, 0.645497224368),
        ("y ~ x | g", {"cluster": "g"}, 3.5, 0.697216688778),
        ("y ~ x", {"weights": "w"}, 1.17142857, 0.312113706822),
    ],
)
def test_known_values(formula, options, slope, error):
    data = pd.DataFrame(
        {"x": range(1, 9), "y": [1, 3, 2, 5, 4, 8, 6, 11], "g": list("aabbccdd"), "w": [1] * 6 + [0] * 2}
    )
    fit = regpipe.fit(data, formula, **options)
    assert (column(fit)["x"], column(fit, "std_error")["x"]) == pytest.approx((slope, error), rel=1e-8)


@pytest.mark.parametrize(("holes", "files"), [(False, 1), (True, 4)])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize(
    "formula",
    ["y ~ x + z", "y ~ x * g + z", "y ~ x + z | firm", "y ~ x + g | firm + year", "y ~ x | firm + year + shop"],
)
def test_grid_against_pyfixest(tmp_path, panel, formula, covariance, weights, holes, files):
    if holes:
        panel.loc[::11, "x"] = np.nan
        panel.loc[::17, "y"] = np.nan
        panel.loc[[1, 2, 3], ["firm", "year"]] = [
            [100, 2001],
            [101, 1990],
            [5, 1990],
        ]  # the third only once the second goes
    options, vcov = COVARIANCES[covariance]
    fit = regpipe.fit(write_split(tmp_path, panel, files), formula, weights=weights, **options)
    expected = feols(formula, panel, vcov=vcov, weights=weights)
    assert column(fit) == pytest.approx(dict(expected.coef()), rel=1e-7)
    assert column(fit, "std_error") == pytest.approx(dict(expected.se()), rel=1e-7)
    assert column(fit, "conf_low") == pytest.approx(dict(expected.confint().iloc[:, 0]), rel=1e-6)
    assert (summary(fit)["n"], summary(fit)["n_dropped"]) == (expected._N, len(panel) - expected._N)
    assert summary(fit)["r_squared"] == pytest.approx(expected._r2, rel=1e-7)
    if "|" in formula:
        assert summary(fit)["within_r_squared"] == pytest.approx(expected._r2_within, rel=1e-7)
    assert summary(fit)["passes"] == (1 if covariance == "iid" else 2)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("covariance", ["iid", "hc1", "firm"])
@pytest.mark.parametrize("formula", ["y ~ x * g + z", "y ~ 0 + x + z"])
def test_the_summary_against_statsmodels(tmp_path, panel, formula, covariance, weighted):
    fit = regpipe.fit(
        write_split(tmp_path, panel, 3), formula, weights="w" if weighted else None, **COVARIANCES[covariance][0]
    )
    kind = {"iid": {}, "hc1": {"cov_type": "HC1"}, "firm": {"cov_type": "cluster", "cov_kwds": {"groups": panel.firm}}}
    model = smf.wls(formula, panel, weights=panel.w if weighted else 1.0)
    expected = model.fit(use_t=True, **kind[covariance])
    wanted = {
        "r_squared": expected.rsquared,
        "adj_r_squared": expected.rsquared_adj,
        "sigma": expected.scale**0.5,
        "f_statistic": expected.fvalue,
        "f_p_value": expected.f_pvalue,
        "aic": expected.aic + 2,  # statsmodels does not count σ
        "bic": expected.bic + np.log(len(panel)),
        "df_residual": expected.df_resid,
    }
    assert {name: summary(fit)[name] for name in wanted} == pytest.approx(wanted, rel=1e-7, abs=0)
    assert column(fit, "p_value") == pytest.approx(dict(expected.pvalues), rel=1e-6, abs=0)
    second_moment = model.wexog.T @ model.wexog / len(panel)
    assert regret(fit, "expected")[0]["regret"] == pytest.approx(
        np.trace(second_moment @ expected.cov_params().to_numpy())
    )
    order = [model.exog_names.index(term) for term in column(fit)]
    np.testing.assert_allclose(fit.second_moment, second_moment[np.ix_(order, order)], atol=1e-9)
    np.testing.assert_allclose(fit.cross_moment, (model.wexog.T @ model.wendog / len(panel))[order])


def test_the_condition_number(panel):
    fit = regpipe.fit(panel, "y ~ x + z + firm")
    assert summary(fit)["condition_number"] == pytest.approx(np.linalg.cond(panel[["x", "z", "firm"]].corr(), 1) ** 0.5)


def test_a_negative_weight_is_an_error(tmp_path, panel):
    panel.loc[800, "w"] = -1
    with pytest.raises(regpipe.DataError, match=r"part-2.parquet, the weight 'w' is negative"):
        regpipe.fit(write_split(tmp_path, panel, 3), "y ~ x", weights="w")


def test_one_cluster_is_an_error(panel):
    with pytest.raises(regpipe.DataError, match="only one value"):
        regpipe.fit(panel.assign(one=1), "y ~ x", cluster="one")


def test_fewer_clusters_than_slopes_give_no_f_test(panel):
    assert summary(regpipe.fit(panel, "y ~ x * g", cluster="shop"))["f_statistic"] is None


@pytest.mark.parametrize("options", [{}, {"vcov": "hc1"}, {"cluster": "region", "weights": "w"}])
@pytest.mark.parametrize("terms", ["x + g", "x | firm + year"])
def test_several_responses_equal_separate_fits(panel, terms, options):
    both = regpipe.fit(panel, f"y + y2 ~ {terms}", **options)
    for table, numbers in (("coefficients", ["estimate", "std_error"]), ("summary", ["sigma", "f_statistic", "aic"])):
        apart = pd.concat(
            getattr(regpipe.fit(panel, f"{y} ~ {terms}", **options), table).to_pandas() for y in ("y", "y2")
        )
        np.testing.assert_allclose(getattr(both, table).to_pandas()[numbers], apart[numbers], rtol=1e-8)


def test_effects_rebuild_the_fit_of_dummy_columns(panel):
    fit = regpipe.fit(panel, "y ~ x | firm + year", weights="w")
    expected = smf.wls("y ~ 0 + C(firm) + C(year) + x", panel, weights=panel.w).fit()
    effects = {(row["effect"], row["level"]): row["estimate"] for row in fit.effects.to_pylist()}
    assert len(effects) == 72
    assert effects["firm", "17"] == pytest.approx(expected.params["C(firm)[17]"], rel=1e-8)
    assert (effects["year", "2000"], effects["year", "2005"]) == pytest.approx((0, expected.params["C(year)[T.2005]"]))
    assert (summary(fit)["rank"], summary(fit)["aic"]) == pytest.approx((72, expected.aic + 2))


def test_terms_that_the_effects_explain_are_aliased(panel):
    fit = regpipe.fit(panel.assign(size=np.cos(panel.firm) + 0.1 * panel.year), "y ~ size + region + x | firm + year")
    assert [term for term, aliased in column(fit, "aliased").items() if not aliased] == ["x"]
    assert column(fit)["x"] == pytest.approx(feols("y ~ x | firm + year", panel).coef()["x"], rel=1e-9)


def test_effects_alone(panel):
    fit = regpipe.fit(panel, "y ~ 1 | firm")
    assert fit.coefficients.num_rows == fit.directions.num_rows == 0
    np.testing.assert_allclose(fit.effects["estimate"], panel.groupby("firm").y.mean())


def test_consolidating_links_changes_nothing(tmp_path, panel, monkeypatch):
    loose = regpipe.fit(write_split(tmp_path, panel, 9), "y ~ x | firm + year", weights="w")
    monkeypatch.setattr(statistic, "_LOOSE_LINKS", 10)
    assert column(regpipe.fit(tmp_path, "y ~ x | firm + year", weights="w")) == pytest.approx(column(loose), rel=1e-10)
