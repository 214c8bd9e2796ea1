"""Names, order and coding are formulaic's; estimates and standard errors are statsmodels'."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st

import regpipe
from regpipe.jobfile import read_job_file
from tests.support import FLIGHTS, ROOT, column, summary, write_split

TERMS = """
    1 ; x ; x + z ; g ; g + h ; C(k) ; k ; flag ; C(flag) ; C(g) ; h + x + g + z ; x + x
    x:z ; x*z ; g:x ; x:g ; g*x ; x + g:x ; g + g:x ; g:x + g:z ; g:x + h:x ; x:z:g ; g:x + z
    g:h ; h:g ; g*h ; g + g:h ; h + g:h ; g:h + g:C(k) ; g:h:x ; g*h*x ; g*h*C(k) ; g:h:C(k) ; g + h:C(k) ; g:h + h:g
    g*h - g ; g*h - g:h ; x*z - x ; x + z - (z + k) ; (x + z)*g ; (g + h):(x + z) ; x + z + g - (z + g) ; g:(x + h)
    (x + z + g)**2 ; (x + g + h)^3 ; g/x ; g/h ; (g + h)/x ; g/h/x ; x*z:g ; x:z*g ; g*x/z ; g/x*z
    log(p) + sqrt(p) ; log1p(p) + exp(x) + abs(z) ; np.log(p) ; log(p):g ; log(p)*C(k) ; x + I(x**2) + I(x ** 3)
    I(x*z) ; I((x+z)/2) ; I(x - (z - p)) ; I(-x**2) ; I(2**-x) ; I(1/p + 0.50*k) ; log(abs(x)+1) ; I(1e-3*x)
    `unit price` + g:`unit price` ; log(`unit price`)
    C(g, ref='b') ; C(g, ref="c")*x ; C(k, ref=10):h ; h + C(g,ref='b'):h
"""
RIGHT_SIDES = [terms.strip() for terms in re.split(r"[;\n]", TERMS) if terms.strip()]
INTERCEPTS = ["0 + x", "x + 0", "x - 1", "-1 + g", "1 + g", "0 + g + 1", "g - 1 + 1", "x + -1", "x - 0", "x - -z"]


@pytest.fixture(scope="module")
def frame():
    random, n = np.random.default_rng(0), 400
    numbers = {name: random.normal(size=n) for name in ("y", "y2", "x", "z")}
    numbers |= {name: random.random(n) + 0.1 for name in ("p", "unit price")}
    levels = {"g": ["c", "a", "b"], "h": ["v", "u"], "k": [10, 2, 1], "flag": [True, False]}
    return pd.DataFrame(numbers | {name: random.choice(own, n) for name, own in levels.items()})


@pytest.fixture(scope="module")
def data(frame, tmp_path_factory):
    """Sorted, so that no file has every level."""
    return write_split(tmp_path_factory.mktemp("formula"), frame.sort_values("g", ascending=False), 3)


def assert_agrees(coefficients, frame, response, terms):
    theirs = re.sub(r"ref=([^)]+)", r"contr.treatment(base=\1)", terms)
    y, x = model_matrix(f"{response} ~ {theirs}", frame, context={"abs": np.abs, "sqrt": np.sqrt, "log1p": np.log1p})
    names = [re.sub(r"contr.treatment\(base=([^)]+)\)", r"ref=\1", name) for name in x.columns]
    assert coefficients["term"].to_pylist() == names
    kept = ~np.array(coefficients["aliased"].to_pylist())
    x = np.asarray(x, float)
    assert kept.sum() == np.linalg.matrix_rank(x)
    expected = sm.OLS(np.asarray(y, float), x[:, kept]).fit()
    assert coefficients["estimate"].filter(kept).to_pylist() == pytest.approx(expected.params, rel=1e-7)
    assert coefficients["std_error"].filter(kept).to_pylist() == pytest.approx(expected.bse, rel=1e-7)


@pytest.mark.parametrize("terms", RIGHT_SIDES + [f"0 + {terms}" for terms in RIGHT_SIDES[1:]] + INTERCEPTS)
def test_a_grid_of_formulas(frame, data, terms):
    assert_agrees(regpipe.fit(data, f"y ~ {terms}").coefficients, frame, "y", terms)


TERM = st.lists(st.sampled_from(["x", "z", "g", "h", "C(k)"]), min_size=1, max_size=4, unique=True).map(":".join)


@settings(max_examples=25)
@given(st.sampled_from("01"), st.lists(TERM, min_size=1, max_size=4))
def test_any_sum_of_interactions(frame, data, intercept, terms):
    terms = " + ".join([intercept, *terms])
    assert_agrees(regpipe.fit(data, f"y ~ {terms}").coefficients, frame, "y", terms)


def test_several_responses(frame, data):
    table = regpipe.fit(data, "y + y2 + log(p) ~ x*g").coefficients
    for response in ("y", "y2", "log(p)"):
        assert_agrees(table.filter(np.array(table["response"]) == response), frame, response, "x*g")


def test_the_demo():
    job = read_job_file(ROOT / "data" / "flights.toml").job
    fit = regpipe.fit(job.data, job.formula, where=job.where)
    expected = smf.ols(job.formula, pd.read_parquet(FLIGHTS).query(job.where.replace("AND", "and"))).fit(method="qr")
    assert column(fit) == pytest.approx(expected.params.to_dict(), rel=1e-8)
    assert column(fit, "std_error") == pytest.approx(expected.bse.to_dict(), rel=1e-8)
    assert (summary(fit)["n"], summary(fit)["r_squared"]) == (expected.nobs, pytest.approx(expected.rsquared))
