"""A term is aliased only within the rounding of its inputs. Every other estimate is right, or the fit is refused."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import regpipe
from tests.maths.rational import Sweep, rational
from tests.support import column, summary, write, write_split

FORMULAS = [
    "y ~ a + b + c",
    "y ~ 0 + a + b",
    "y ~ a + b + g",
    "y ~ 0 + a + g",
    "y ~ 0 + g + a + b",
    "y ~ a:g",
    "y ~ a * g + b",
    "y ~ g + g:a + g:b",
    "y ~ (a + b) * h",
    "y ~ c + g * h",
    "y ~ a + b | g",
    "y ~ c + g:a + g:b | g",
    "y ~ a + b + c | g + h",
    "y ~ a:h | g + h",
]
ROUNDING = 1e-15


def draw(random):
    """Columns with offsets, scales, outliers and near-collinearity, in which every pair of levels has six rows."""
    g, h = np.meshgrid(list("pqr"), list("uv"), np.arange(6), indexing="ij")[:2]
    order = random.permutation(g.size) if random.random() < 0.7 else np.arange(g.size)
    data = pd.DataFrame({"g": g.ravel()[order], "h": h.ravel()[order]})
    n, level = len(data), np.unique(data.g, return_inverse=True)[1]

    def sometimes(odds, *values, otherwise=0):
        return random.choice(values) if random.random() < odds else otherwise

    a, b, c, noise = random.normal(size=(4, n))
    b = b * sometimes(0.5, 1e-3, 1e-6, 1e-9, 1e-12, 1e-14, 1e-16, 0, otherwise=1) + a * (1 + level * sometimes(0.3, 1))
    c = c * sometimes(0.2, 1e-7, 1e-13, 0, otherwise=1) + level
    y = a + 2 * b - c + level * sometimes(0.5, 1, 1e7) + a * level * sometimes(0.3, 1)
    y += noise * sometimes(0.4, 1e-4, 1e-9, 1e-13, otherwise=1) * np.where(level, sometimes(0.1, 1e6, otherwise=1), 1)
    for name, values in {"a": a, "b": b, "c": c, "y": y}.items():
        values += sometimes(0.4, 2020, 1e6, 20240101, 1.7e9) + level * sometimes(0.1, 1e4, 1e8)
        values[sometimes(0.5, *range(n))] += sometimes(0.15, 1e5, 999_999_999)
        data[name] = values * sometimes(0.3, 1e-11, 1e-3, 1e5, 1e14, otherwise=1)
    spread = sometimes(0.3, 5, otherwise=0.5)
    return data.assign(w=10 ** random.uniform(-spread, spread, n), k=np.arange(n) % 5)


def term_values(data, term):
    values = np.ones(len(data))
    for name, level in re.findall(r"(\w+)(?:\[(?:T\.)?(\w+)])?", term):
        values = values * (1 if name == "Intercept" else data[name] == level if level else data[name])
    return np.asarray(values, float)


def check(rows, model, data, formula, options):
    """One model's coefficients and summary against exact arithmetic on the same rows."""
    effects = formula.partition("|")[2].replace("+", " ").split()
    dummies = [data[name].to_numpy() == level for name in effects for level in data[name].unique()]
    columns = np.column_stack([*dummies, *(term_values(data, row["term"]) for row in rows), data.y])
    exact = Sweep(rational(columns), rational(data.w if "weights" in options else np.ones(len(data))))
    for j in range(len(dummies)):
        if exact.left_of(j):
            exact.keep(j)
    absorbed = len(exact.kept)
    for j, row in enumerate(rows, start=len(dummies)):
        assert exact.left_of(j) <= ROUNDING if row["aliased"] else exact.left_of(j) > 0, row["term"]
        if not row["aliased"]:
            exact.keep(j)
    n, rank = len(data), len(exact.kept)
    assert (model["n"], model["rank"]) == (n, rank)
    if "cluster" in options:
        variances = (
            exact.variances(data.k.to_numpy()) * data.k.nunique() / (data.k.nunique() - 1) * (n - 1) / (n - rank)
        )
    else:
        variances = exact.variances(np.arange(n)) * n / (n - rank) if "vcov" in options else exact.variances()
    kept = [row for row in rows if not row["aliased"]]
    for row, estimate, error in zip(kept, exact.estimates[absorbed:].astype(float), np.sqrt(variances[absorbed:])):
        if exact.left_of(-1) > 1e-19:  # or there is no error to take a hundredth of
            assert row["estimate"] == pytest.approx(estimate, rel=1e-6, abs=error / 100), row["term"]
            assert row["std_error"] == pytest.approx(error, rel=0.01, abs=0), row["term"]
    weights, y = exact.weights, exact.columns[:, -1]
    total = weights @ (y - (weights @ y / weights.sum() if "0 +" not in formula else 0)) ** 2
    assert model["r_squared"] == pytest.approx(float(1 - exact.rss / total), abs=1e-6)


def check_fit(fit, data, formula, options):
    for model in fit.summary.to_pylist():
        assert model["status"] == "ok"
        rows = [row for row in fit.coefficients.to_pylist() if row["group_key"] == model["group_key"]]
        check(rows, model, data[data.h == model["group_key"][-1]] if "by" in options else data, formula, options)


@pytest.mark.parametrize("seed", range(10 * len(FORMULAS)))
def test_against_exact_arithmetic(tmp_path, seed):
    random, formula = np.random.default_rng(seed), FORMULAS[seed % len(FORMULAS)]
    data = draw(random)
    options = random.choice([{}, {}, {"vcov": "hc1"}, {"cluster": "k"}]) | random.choice([{}, {"weights": "w"}])
    options |= random.choice([{}, {}, {"by": "h"}]) if "h" not in formula else {}
    out = tmp_path / "out" if random.random() < 0.25 else None
    parts = np.split(np.arange(len(data)), np.unique(random.integers(12, len(data), random.integers(4))))
    for index, part in enumerate(parts):
        write(tmp_path / "data" / f"{index}.parquet", data.iloc[part], row_group_size=random.integers(1, 40))
        if out or index == len(parts) - 1:
            fit = regpipe.fit(tmp_path / "data", formula, out=out, **options)
    check_fit(fit, data, formula, options)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_a_quadratic_trend_for_each_absorbed_level(random):
    k, t = (own.ravel() for own in np.meshgrid(np.arange(5), np.arange(2015.0, 2025)))
    data = pd.DataFrame({"g": np.array(list("abcde"))[k], "t": t, "d": random.normal(size=50) + (t - 2019.5) ** 2 * k})
    fit = regpipe.fit(data.assign(y=data.d + 0.05 * k * (t - 2019.5) ** 2), "y ~ d + g:t + g:I(t**2) | g")
    assert column(fit)["d"] == pytest.approx(1)
    assert [column(fit)[f"g[{g}]:I(t ** 2)"] for g in "abcde"] == pytest.approx(0.05 * np.arange(5), abs=1e-12)


def test_a_trend_for_each_absorbed_level_takes_one_pass(random):
    k, day = (own.ravel() for own in np.meshgrid([1, 2, 3], np.arange(31)))
    data = pd.DataFrame({"g": k.astype(str), "t": 20240101 + day, "y": k * day + random.normal(size=93)})
    fit = regpipe.fit(data, "y ~ g:t | g")
    assert summary(fit)["passes"] == 1
    check_fit(fit, data, "y ~ g:t | g", {})
    lines = [np.polyfit(day[k == own], data.y[k == own], 1) for own in (1, 2, 3)]
    expected = [np.polyval(lines[own - 1], t) for own, t in zip(k, day)]
    assert fit.predict(data)["prediction"].to_pylist() == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x:g", "y ~ 0 + x + g"])
def test_an_offset_that_no_term_can_take(formula):
    i = np.arange(90)
    fit = regpipe.fit(pd.DataFrame({"x": 1.7e9 + i, "y": 2.0 * i, "g": np.array(list("abc"))[i % 3]}), formula)
    slopes = [estimate for term, estimate in column(fit).items() if "x" in term]
    assert slopes == pytest.approx([2] * len(slopes), rel=1e-12)


@pytest.mark.parametrize("vcov", ["iid", "hc1"])
@pytest.mark.parametrize("name", ["x", "y"])
@pytest.mark.parametrize("row", [0, 1])
def test_a_sentinel_in_one_group_spoils_no_other(random, name, row, vcov):
    data = pd.DataFrame({"x": random.normal(size=60), "g": list("abc") * 20})
    data["y"] = 2 * data.x + random.normal(size=60)
    data.loc[row, name] = 999_999_999
    check_fit(regpipe.fit(data, "y ~ x * g", vcov=vcov), data, "y ~ x * g", {"vcov": vcov} if vcov == "hc1" else {})


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x * g", "y ~ x + g", "y ~ x | g"])
def test_a_first_row_that_is_far_away_and_has_no_weight(random, formula):
    data = pd.DataFrame({"x": random.normal(size=300), "g": list("ab") * 150, "w": 1.0})
    data["y"] = data.x + random.normal(size=300)
    data.loc[:63, ["x", "w"]] = 1e14, 1e-30
    check_fit(regpipe.fit(data, formula, weights="w"), data, formula, {"weights": "w"})


def test_a_singleton_outlier_changes_nothing(random):
    data = pd.DataFrame({"x": random.normal(size=41), "g": [*"abcd" * 10, "e"]})
    data["y"] = data.x + random.normal(size=41) + (data.g == "b")
    data.loc[40, ["x", "y"]] = 999_999_999
    fit, without = (summary(regpipe.fit(own, "y ~ x | g")) for own in (data, data[:40]))
    for name in ("r_squared", "within_r_squared", "sigma", "f_statistic"):
        assert fit[name] == pytest.approx(without[name], rel=1e-6)


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize("kind", ["powers", "chain"])
def test_very_many_nearly_collinear_columns(tmp_path, random, kind, files):
    x = random.integers(1, 2**20, size=60) / 2**20
    if kind == "powers":
        matrix = x[:, None] ** np.arange(1, 31)
    else:
        matrix = random.normal(size=(60, 35)) @ (np.triu(-np.ones((35, 35)), 1) + 0.3 * np.eye(35))
    data = pd.DataFrame(matrix).add_prefix("x").assign(y=np.sin(5 * x) + random.normal(size=60))
    check_fit(regpipe.fit(write_split(tmp_path, data, files), "y ~ ."), data, "y ~ .", {})


def test_powers_that_their_own_rounding_decides_are_refused(random):
    data = pd.DataFrame({"x": random.uniform(size=200), "y": random.normal(size=200), "g": ["a", "b"] * 100})
    formula = "y ~ " + " + ".join(f"I(x**{power})" for power in range(1, 31))
    with pytest.raises(regpipe.DataError, match=r"I\(x \*\* \d+\).* nearly a combination"):
        regpipe.fit(data, formula)
    fit = regpipe.fit(data, formula, by="g")
    assert all("nearly a combination" in status for status in fit.summary["status"].to_pylist())
    assert set(column(fit).values()) == set(column(fit, "std_error").values()) == {None}


def test_a_robust_error_that_other_rows_drown_is_refused(random):
    a, b, noise = random.normal(size=(3, 40))
    loud = np.arange(40) % 2
    data = pd.DataFrame({"g": loud.astype(str), "a": a + 1e8 * loud, "b": a + 1e-6 * b})
    data["y"] = data.a + data.b + noise * np.where(loud, 1e8, 1e-9)
    with pytest.raises(regpipe.DataError, match="so much less noisy"):
        regpipe.fit(data, "y ~ g:a + g:b | g", vcov="hc1")
    zeros = regpipe.fit(data.assign(y=data.y * loud), "y ~ g", vcov="hc1")
    assert (column(zeros)["Intercept"], column(zeros, "std_error")["Intercept"]) == pytest.approx((0, 0), abs=1e-6)


def test_sums_that_refining_does_not_settle_are_refused(random, monkeypatch):
    monkeypatch.setattr("regpipe.solve.problem.MAX_REFINEMENTS", 0)
    a, noise, y = random.normal(size=(3, 50))
    with pytest.raises(regpipe.DataError, match="'b' is so nearly a combination"):
        regpipe.fit(pd.DataFrame({"a": a, "b": a + 1e-9 * noise, "y": y}), "y ~ a + b")


@pytest.mark.parametrize(
    ("type_", "per_unit"),
    [
        (pa.int64(), 1),
        (pa.uint64(), 1),
        (pa.timestamp("ns"), 1e9),
        (pa.duration("ns"), 1e9),
        (pa.decimal128(38, 9), 1e9),
    ],
)
def test_differences_finer_than_float64(random, type_, per_unit):
    start, gap = 1_700_000_000 * 10**9 + random.integers(10**16, size=200), random.integers(300, size=200)

    def stored(digits):
        if pa.types.is_decimal(type_):
            return pa.array(digits).cast(pa.decimal128(38)).view(type_)
        return pa.array(digits).cast(type_)

    data = pa.table({"a": stored(start), "b": stored(start + gap), "y": 2.0 * gap})
    for term in ("I(b - a)", "I(2 * (b / 2 - a / 2))", "abs(-b + a)"):
        fit = regpipe.fit(data, f"y ~ {term}")
        assert list(column(fit).values()) == pytest.approx([0, 2 * per_unit], abs=1e-9)
        assert fit.predict(data)["prediction"].to_pylist() == pytest.approx(2.0 * gap, abs=1e-9)
    with pytest.raises(regpipe.DataError, match=r"I\(b - a\)"):
        regpipe.fit(data, "y ~ a + b")
    ridge = regpipe.fit(data, "y ~ a + b", estimator="ridge", penalty=1e-3)
    errors = 2.0 * gap - ridge.predict(data)["prediction"].to_numpy()
    assert summary(ridge)["r_squared"] == pytest.approx(1 - np.mean(errors**2) / np.var(2.0 * gap), abs=1e-6)


def test_decimals_that_cancel_exactly_are_aliased(random):
    net, tax = random.integers(10**8, size=100), random.integers(500, size=100)
    cents = {"net": net, "tax": tax, "gross": net + tax}
    data = {name: pa.array(own).cast(pa.decimal128(38)).view(pa.decimal128(38, 2)) for name, own in cents.items()}
    fit = regpipe.fit(pa.table(data | {"y": random.normal(size=100)}), "y ~ net + I(gross - net - tax)")
    assert list(column(fit, "aliased").values()) == [False, False, True]


def test_a_time_that_is_constant_in_each_group_is_aliased_there(random):
    unit, (x, y) = np.arange(400) // 10, random.normal(size=(2, 400))
    times = pa.array(1_709_146_551_523_255 + random.integers(10**12, size=40)[unit], pa.timestamp("us"))
    fit = regpipe.fit(pa.table({"unit": unit, "x": x, "y": y, "t": times}), "y ~ x + t", by="unit")
    assert set(fit.summary["status"].to_pylist()) == {"ok"}
    assert fit.coefficients["aliased"].to_pylist() == [False, False, True] * 40


def test_a_product_of_single_precision_columns_is_no_rounding(random):
    lat, lon, noise = random.normal(size=(3, 300))
    data = pd.DataFrame({"lat": 40.7 + lat / 100, "lon": -74 + lon / 100, "y": lat * lon + noise / 10}, dtype="float32")
    narrow, wide = (column(regpipe.fit(own, "y ~ lat * lon")) for own in (data, data.astype(float)))
    assert narrow == pytest.approx(wide)
    assert narrow["lat:lon"] == pytest.approx(1e4, rel=0.05)


def test_extreme_units(random):
    data = pd.DataFrame(random.normal(size=(50, 2)), columns=["x", "y"])
    errors = [column(regpipe.fit(data * unit, "y ~ x", vcov="hc1"), "std_error")["x"] for unit in (1, 1e100, 1e-100)]
    assert errors == pytest.approx([errors[0]] * 3)
    with pytest.raises(regpipe.DataError, match="too small to square"):
        regpipe.fit(data * 1e-160, "y ~ x")


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x:g", "y ~ g + z:g + x:g"])
@pytest.mark.parametrize("size", [1e-160, 1e-170])
@pytest.mark.parametrize("balanced", [False, True])
def test_a_column_too_small_to_square_is_refused_in_any_term(random, formula, size, balanced):
    x = np.tile([1, 1, -1, -1], 10) if balanced else random.normal(size=40)
    data = pd.DataFrame({"x": x * size, "z": random.normal(size=40), "g": list("ab") * 20, "y": x + random.random(40)})
    with pytest.raises(regpipe.DataError, match=r"^x is under 1e-120"):
        regpipe.fit(data, formula)
    assert summary(regpipe.fit(data.assign(x=0.0), formula))["status"] == "ok"


@pytest.mark.parametrize("options", [{"estimator": "ridge"}, {"estimator": "elastic_net", "l1_ratio": 1e-15}])
def test_a_penalty_with_an_offset_and_no_intercept(random, options):
    x, t, z, noise = random.normal(size=(4, 60))
    data = pd.DataFrame({"x": x, "t": 1.7e9 + t, "z": z, "y": 50 + x + z + noise})
    exact = Sweep(rational(data), rational(np.ones(60)))
    exact.products += np.diag(rational(1e-3 * 60 * data.var(ddof=0)))
    for j in range(3):
        exact.keep(j)
    fit = regpipe.fit(data, "y ~ 0 + x + t + z", penalty=1e-3, **options)
    assert list(column(fit).values()) == pytest.approx(exact.estimates.astype(float), rel=1e-6, abs=0)


def test_a_time_that_hardly_varies_is_refused_until_its_offset_is_subtracted():
    ticks = np.arange(50)
    data = pa.table({"t": pa.array(1_700_000_000 * 10**9 + ticks, pa.timestamp("ns")), "y": 2.0 * ticks})
    with pytest.raises(regpipe.DataError, match="'t' are too close together"):
        regpipe.fit(data, "y ~ t")
    assert column(regpipe.fit(data, "y ~ I(t - 1700000000)"))["I(t - 1700000000)"] == pytest.approx(2e9)
    assert column(regpipe.fit(data.set_column(0, "t", data["t"].take([7] * 50)), "y ~ t"), "aliased")["t"]
