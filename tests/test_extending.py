"""What docs/architecture.md says can be added, added."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import regpipe
from regpipe import catalogue
from regpipe.assess.tables import path
from regpipe.maths.inference.hc1 import HC1
from regpipe.maths.inference.sandwich import as_function
from regpipe.maths.reduction.reducer import Reducer
from regpipe.options import Job
from regpipe.plan.plan import plan
from regpipe.scan.runners import Threads
from regpipe.scan.scan import scan
from tests.support import column, write_split


class HC3(HC1):
    def __init__(self, equations, clusters, combinations):
        super().__init__(equations, clusters, combinations)
        self.orthonormal = as_function(equations, equations.padded(equations.orthonormal.mT))

    def weigh(self, rows, score):
        leverage = (self.orthonormal(rows) ** 2).sum(axis=0) * (1 if rows.weights is None else rows.weights)
        return (score / (1 - leverage)) ** 2

    def correction(self, equations):
        return np.ones(len(equations.n))


@pytest.mark.parametrize("formula", ["y ~ x * g + z", "y ~ 0 + x + z", "y ~ x + I(x + z / 10000)"])
def test_a_kind_of_covariance(tmp_path, panel, monkeypatch, formula):
    monkeypatch.setattr(catalogue.CovarianceKind, "load", lambda _: HC3)
    fit = regpipe.fit(write_split(tmp_path, panel, 3), formula, vcov="hc1", weights="w")
    expected = smf.wls(formula, panel, weights=panel.w).fit(cov_type="HC3").bse
    assert sorted(column(fit, "std_error").values()) == pytest.approx(sorted(expected), rel=1e-6)


def test_a_new_kind_is_refused_with_what_it_does_not_take(monkeypatch):
    monkeypatch.setitem(catalogue.COVARIANCES, "hc3", catalogue.CovarianceKind("hc3:HC3", "robust (HC3) errors"))
    for feature in ("cluster", "absorbed effects"):
        with pytest.raises(regpipe.JobError, match="`vcov` hc3"):
            catalogue.require_compatible("ols", {feature}, "hc3")


class Largest(Reducer):
    name = "Largest response"

    def empty(self):
        return np.array(-np.inf)

    def summarise(self, rows, tally):
        return rows.columns[-1].max() if rows.size else self.empty()

    @staticmethod
    def merge(states):
        return np.max(states)


def test_a_pass(tmp_path, panel):
    panel.loc[panel.y.idxmax(), "x"] = np.nan
    write_split(tmp_path, panel, 3)
    planned = plan(Job.parse({"data": tmp_path, "formula": "y ~ x", "where": "z > 0 OR x IS NULL"}), None)
    slices, usage = scan(planned, Largest(), Threads(2))
    assert (slices.total, usage.files_read) == (panel[panel.z > 0].dropna().y.max(), 3)


def test_a_misspelt_column_of_a_table_is_an_error(panel, monkeypatch):
    monkeypatch.setattr(path, "build", lambda assessment: assessment.tabulator.table("path", (1, 1), {"los": 1.0}))
    with pytest.raises(KeyError, match="path has no column 'los'"):
        regpipe.fit(panel, "y ~ x")
