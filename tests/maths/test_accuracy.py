import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import regpipe
from tests.support import column, reference, summary, write, write_split

DIGITS = {
    "Norris": 11,
    "Pontius": 11,
    "NoInt1": 14,
    "NoInt2": 14,
    "Filip": 6.5,
    "Longley": 11,
    "Wampler1": 8.5,
    "Wampler2": 11.5,
    "Wampler3": 8.5,
    "Wampler4": 7,
    "Wampler5": 5,
}


def exact_least_squares(x, y):
    """Gauss-Jordan on the normal equations in rational arithmetic: the coefficients and σ̂."""
    rows = np.array([[Fraction(value) for value in row] for row in np.column_stack([x, y]).tolist()])
    matrix = rows.T @ rows
    for pivot in range(len(matrix) - 1):
        matrix[pivot] = matrix[pivot] / matrix[pivot, pivot]
        for other in set(range(len(matrix))) - {pivot}:
            matrix[other] = matrix[other] - matrix[other, pivot] * matrix[pivot]
    return matrix[:-1, -1].astype(float), float(matrix[-1, -1] / (len(y) - x.shape[1])) ** 0.5


@pytest.mark.parametrize("files", [1, 2, 3, 7])
@pytest.mark.parametrize("name", DIGITS)
def test_nist(tmp_path, name, files):
    folder = reference("nist")
    case = json.loads((folder / "certified.json").read_text())[name]
    data = pd.read_csv(folder / case["csv"], dtype=str).map(float)
    for power in range(2, case["degree"] + 1):
        data[f"x{power}"] = data["x"] ** power
    fit = regpipe.fit(write_split(tmp_path, data, files), "y ~ ." if case["intercept"] else "y ~ 0 + .")
    certified = np.array(case["coefficients"], float)
    assert list(column(fit).values()) == pytest.approx(certified, rel=10 ** -DIGITS[name], abs=0)
    if sigma := float(case["residual_sd"]):
        assert summary(fit)["sigma"] == pytest.approx(sigma, rel=1e-7)
        errors = np.array(case["standard_deviations"], float)
        assert list(column(fit, "std_error").values()) == pytest.approx(errors, rel=1e-6, abs=0)
    assert summary(fit)["r_squared"] == pytest.approx(float(case["r_squared"]), rel=1e-8)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(12, 60),
    scales=st.lists(st.sampled_from([1e-11, 1e-3, 1.0, 1e5, 1e14]), min_size=1, max_size=4),
    offset=st.sampled_from([0, 0, 1e4, 1.7e9]),
    noise=st.sampled_from([1, 1e-3, 1e-7]),
    intercept=st.booleans(),
    cuts=st.lists(st.integers(0, 60), max_size=5),
    group_rows=st.integers(1, 60),
)
def test_any_data_in_any_partitioning(tmp_path_factory, seed, rows, scales, offset, noise, intercept, cuts, group_rows):
    random = np.random.default_rng(seed)
    standard = random.normal(size=(rows, len(scales)))
    y = standard @ random.uniform(1, 2, len(scales)) + 3 * intercept + noise * random.normal(size=rows)
    x = standard * scales
    x[:, 0] += offset * scales[0]
    data, folder = pd.DataFrame(x).add_prefix("x").assign(y=y), tmp_path_factory.mktemp("data")
    for index, part in enumerate(np.split(np.arange(rows), sorted(cuts))):
        write(folder / f"{index}.parquet", data.iloc[part], row_group_size=group_rows)
    fit = regpipe.fit(folder, "y ~ ." if intercept else "y ~ 0 + .")
    beta, sigma = exact_least_squares(np.column_stack([np.ones(rows), x]) if intercept else x, y)
    assert list(column(fit).values()) == pytest.approx(beta, rel=1e-9, abs=0)
    assert summary(fit)["sigma"] == pytest.approx(sigma, rel=1e-7, abs=0)


def test_ordinary_data_takes_one_pass_and_a_nearly_perfect_fit_two():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 5000))
    plain, perfect = (regpipe.fit(pd.DataFrame({"x": x, "y": x + size * noise}), "y ~ x") for size in (1, 1e-10))
    assert (summary(plain)["passes"], summary(perfect)["passes"]) == (1, 2)
    assert summary(perfect)["sigma"] == pytest.approx(1e-10 * summary(plain)["sigma"], rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {}),
        ("y ~ x * g", {}),
        ("y ~ g + x:g", {}),
        ("y ~ 0 + g + x", {}),
        ("y ~ x | g", {}),
        ("y ~ x", {"by": "g"}),
    ],
)
@pytest.mark.parametrize("vcov", ["iid", "hc1"])
def test_categories_keep_the_digits_of_offsets_and_tiny_noise(tmp_path, formula, options, vcov):
    random = np.random.default_rng(1)
    x, noise, g = random.integers(1000, size=600) * 1.0, random.normal(size=600), random.integers(3, size=600)
    labels = np.array(list("abc"))[g]
    tame = regpipe.fit(pd.DataFrame({"x": x, "y": noise, "g": labels}), formula, vcov=vcov, **options)
    wild = pd.DataFrame({"x": x + 1.7e9, "y": 2 * x + 1000 * g + 1e-6 * noise, "g": labels})
    fit = regpipe.fit(write_split(tmp_path, wild, 3), formula, vcov=vcov, **options)
    assert fit.summary["sigma"].to_numpy() == pytest.approx(1e-6 * tame.summary["sigma"].to_numpy(), rel=1e-6, abs=0)
    slopes = ["x" in term for term in fit.coefficients["term"].to_pylist()]
    errors = [own.coefficients["std_error"].to_numpy()[slopes] for own in (fit, tame)]
    assert errors[0] == pytest.approx(1e-6 * errors[1], rel=1e-5, abs=0)


@pytest.fixture
def table():
    random = np.random.default_rng(2)
    a, b, c, noise = random.normal(size=(4, 400))
    g = random.integers(4, size=400)
    return pd.DataFrame({"a": a, "b": b, "c": c, "g": np.array(list("pqrs"))[g], "k": g, "y": a + b + c + g + noise})


@pytest.mark.parametrize("files", [1, 5])
@pytest.mark.parametrize(
    "explained",
    [
        lambda t: t.a,
        lambda t: 1e-9 * (t.a - 3 * t.b),
        lambda t: 1e12 * t.a + 1e12,
        lambda t: t.a + 1.7e9,
        lambda t: t.a * 0 + 0.1,
        lambda t: t.a * 0,
        lambda t: t.k * 0.37 + 1e6,
        lambda t: t.a.astype("float32") + t.b.astype("float32"),
    ],
)
def test_an_explained_term_is_aliased_and_changes_nothing(tmp_path, table, explained, files):
    table[["a", "b"]] = table[["a", "b"]].astype("float32").astype(float)
    fit = regpipe.fit(write_split(tmp_path, table.assign(d=explained(table)), files), "y ~ a + b + g + d + c")
    expected = smf.ols("y ~ a + b + g + c", table).fit()
    assert [term for term, aliased in column(fit, "aliased").items() if aliased] == ["d"]
    for name, values in (("estimate", expected.params), ("std_error", expected.bse)):
        found = column(fit, name)
        assert found.pop("d") is None
        assert found == pytest.approx(dict(values), rel=1e-9)
    assert summary(fit)["rank"] == 7


def test_a_nearly_explained_term_is_kept(table):
    table["d"] = table.a + 1e-8 * table.c
    fit = regpipe.fit(table, "y ~ a + d")
    beta, _ = exact_least_squares(np.column_stack([np.ones(400), table.a, table.d]), table.y)
    assert list(column(fit).values()) == pytest.approx(beta, rel=1e-7)


def test_more_terms_than_rows_alias_the_last(table):
    fit = regpipe.fit(table.head(3), "y ~ a + b + c + k")
    expected = np.linalg.solve(np.column_stack([np.ones(3), table.a[:3], table.b[:3]]), table.y[:3])
    assert list(column(fit).values()) == pytest.approx([*expected, None, None])
    assert (summary(fit)["df_residual"], summary(fit)["sigma"]) == (0, None)


def test_the_bits_do_not_depend_on_the_threads(tmp_path):
    regpipe.simulate(tmp_path / "data", rows=400_000, terms=6, partitions=7)
    fits = [regpipe.fit(tmp_path / "data", "y ~ .", vcov="hc1", threads=threads) for threads in (1, 2, 5)]
    assert column(fits[0]) == column(fits[1]) == column(fits[2])
    assert column(fits[0], "std_error") == column(fits[1], "std_error") == column(fits[2], "std_error")
