import re

import numpy as np
import pyarrow as pa
import pytest

import regpipe
from regpipe.options import Job
from regpipe.plan.plan import plan
from tests.data.support import estimates, line, refusal
from tests.support import column, write

TABLE = pa.table(line(1, 2, 3, 5, 8, 9, z=[3, 1, 4, 1, 5, 9], g=list("abcabc")))


@pytest.mark.parametrize(
    ("formula", "rest"),
    [
        ("y ~ x z", "z"),
        ("y ~ x + * z", "* z"),
        ("y ~ x + $z", "$z"),
        ("y = x", "= x"),
        ("y ~ x ~ z", "~ z"),
        ("~ x", "~ x"),
        ("y ~ x)", ")"),
        ("y ~ `x", "`x"),
        ("y ~\n x +\n ]", "]"),
        ("y ~ log(x", ""),
        ("y ~ x + ", ""),
        ("y ~ " + "x + " * 50 + "x z", "z"),
    ],
)
def test_a_syntax_error_points_at_the_place(formula, rest):
    _, text, pointer, _ = refusal(TABLE, formula).split("\n")
    assert text[pointer.index("^") :].strip() == rest


@pytest.mark.parametrize("code", ["open('{}', 'w')", "I(open('{}', 'w'))", "{{open('{}', 'w')}}", "`open('{}', 'w')`"])
def test_a_formula_is_not_python(tmp_path, code):
    assert refusal(TABLE, "y ~ x + " + code.format(tmp_path / "ran"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ 2*x", "I(2 * x)"),
        ("y ~ x**0.5", "inside I()"),
        (". ~ x", "a dot goes to the right"),
        ("y ~ C(g)^2", "adds none. Leave it out"),
        ("y ~ x - (z - z)", "does nothing"),
        ("y ~ (x - 1)", "0 and 1 stand alone"),
        ("y ~ 0", "at least one term"),
        ("y ~ y + x", "both sides"),
        ("g ~ x", "'g' is text"),
        ("C(z) ~ x", "is a category"),
        ("y ~ log(g)", "'g' is text"),
        ("y ~ I(C(z) + 1)", "arithmetic on a category"),
        ("y ~ C(z + 1)", "one column"),
        ("y ~ C(g, base='a')", "The only option"),
        ("y ~ C(g, ref='d')", "reference level 'd'"),
        ("y ~ g + C(g, ref='b'):x", "one way"),
        ("y ~ x + X", "the same column"),
        ("y ~ x | g:z", "Only columns go after |"),
        pytest.param("y ~ I(x * 1" + "0" * 5000 + ")", "infinite", id="digits"),
        pytest.param("y ~ " + "(" * 33 + "x" + ")" * 33, "more than 32 deep", id="nested"),
        pytest.param("y ~ I(x" + " + x" * 5000 + ")", "operations deep", id="deep"),
        pytest.param("y ~ x" + " + x" * 100_000, "the limit is 400,000", id="long"),
    ],
)
def test_a_formula_that_means_nothing(formula, message):
    assert message in refusal(TABLE, formula)


@pytest.mark.parametrize(
    ("formula", "meant"),
    [
        ("y ~ x + x^2", "I(x**2)"),
        ("y ~ x**3", "I(x**3)"),
        ("y ~ (x)^2", "I(x**2)"),
        ("y ~ log(x)^2", "I(log(x)**2)"),
        ("y ~ x:z^2", "I(z**2)"),
        ("y ~ (x:z)^2", "I((x * z)**2)"),
        ("y ~ (x/z)^2", "I((x / z)**2)"),
        ("y ~ `unit price`^2", "I(`unit price`**2)"),
        ("y ~ x | z^2", "I(z**2)"),
        ("y ~ x*x", "I(x * x)"),
        ("y ~ x + x:x", "I(x * x)"),
        ("y ~ g + x - z", "I(x - z)"),
        ("y ~ -x", "I(-x)"),
        ("y - z ~ x", "I(y - z)"),
        ("(y - z) ~ x", "I(y - z)"),
        ("(y + z) ~ x", "I(y + z)"),
        ("y / z ~ x", "I(y / z)"),
        ("y * z ~ x", "I(y * z)"),
        ("y:z ~ x", "I(y * z)"),
        ("-y ~ x", "I(-y)"),
        ("y^2 ~ x", "I(y**2)"),
        ("y / 100 ~ x", "I(y / 100)"),
        ("y + 1 ~ x", "I(y + 1)"),
        ("(log(y) - z) / z ~ x", "I((log(y) - z) / z)"),
    ],
)
def test_what_looks_like_arithmetic_is_refused_with_a_spelling_that_works(formula, meant):
    table = TABLE.append_column("unit price", TABLE["z"])
    with pytest.raises(regpipe.JobError, match=re.escape(meant)):
        regpipe.fit(table, formula)
    assert [term.replace(" ", "") for term in estimates(table, f"y ~ 0 + {meant}")] == [meant.replace(" ", "")]


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ (x + z)**2", ["x", "z", "x:z"]),
        ("y ~ (x + z)^3 - x", ["z", "x:z"]),
        ("y ~ x*(x + z)", ["x", "z", "x:z"]),
        ("y ~ x^1 + I(x^2)", ["x", "I(x ** 2)"]),
        ("y ~ (. - g - z)^2", ["x"]),
        ("y ~ . - g - y", ["x", "z"]),
        ("(y) ~ x/z", ["x", "x:z"]),
    ],
)
def test_operators_that_do_work_on_terms(formula, terms):
    assert list(estimates(TABLE, formula)) == ["Intercept", *terms]


def test_no_two_terms_are_called_intercept():
    assert "I(Intercept)" in refusal(TABLE.rename_columns({"x": "Intercept"}), "y ~ .")


def test_a_dot_is_a_sum_of_columns():
    assert list(estimates(TABLE, "y ~ . - g")) == ["Intercept", "x", "z"]
    assert list(estimates(TABLE, "log(y) ~ (. - g)**2")) == ["Intercept", "x", "z", "x:z"]


def test_the_later_of_two_collinear_terms_is_aliased():
    fit = regpipe.fit(TABLE, "y ~ x + I(2 * x) + z")
    assert column(fit, "aliased") == {"Intercept": False, "x": False, "I(2 * x)": True, "z": False}
    assert column(fit)["I(2 * x)"] is None


def test_the_reference_is_reported():
    found = column(regpipe.fit(TABLE, "y ~ C(g, ref='b')"), "reference")
    assert found == {"Intercept": None, "C(g, ref='b')[T.a]": "b", "C(g, ref='b')[T.c]": "b"}


NAMES = [f"feature_{index}" for index in range(10_000)]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    columns = dict.fromkeys(["y", *NAMES], pa.array(np.arange(2.0)))
    return str(write(tmp_path_factory.mktemp("wide") / "a.parquet", columns))


def test_a_formula_may_spell_out_as_many_terms_as_the_limit(wide):
    job = Job.parse({"data": wide, "formula": "y ~ 0 + " + " + ".join(NAMES)})
    assert len(plan(job, None).design.layout.blocks) == 10_000


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (".", "more than 10,000 terms"),
        (".**2", "more than 10,000 terms"),
        ("*".join(NAMES[:30]), "more than 10,000 terms"),
        (":".join(NAMES), "more than 32 factors"),
        (":".join(f"C({name})" for name in NAMES[:9]), "more than 8 categories"),
    ],
    ids=["dot", "squared", "crossed", "factors", "categories"],
)
def test_a_formula_past_the_limits(wide, terms, message):
    assert message in refusal(wide, f"y ~ {terms}")
