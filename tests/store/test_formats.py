"""Each `format-*` is an `out` that a release wrote, most from January's flights. They must always open."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regpipe
from regpipe.store import schema
from regpipe.store.models import FittedModel
from regpipe.store.tables import SCHEMAS
from tests.support import FLIGHTS, column, summary

HERE = Path(__file__).parent
JOBS = {
    "absorbed": {"formula": "arr_delay ~ dep_delay + air_time | dest + carrier", "cluster": "dest"},
    "by": {"formula": "arr_delay ~ dep_delay + carrier", "by": "origin", "weights": "distance", "vcov": "hc1"},
    "penalty": {"formula": "arr_delay ~ dep_delay + distance + air_time", "estimator": "lasso"},
    "refined": {"formula": "arr_delay ~ dep_delay + I(dep_delay + distance / 1000000)"},
}


@pytest.fixture(scope="module")
def january():
    return pd.read_parquet(FLIGHTS / "month=01").dropna(subset=["arr_delay", "dep_delay", "air_time"])


@pytest.mark.parametrize("out", sorted(HERE.glob("format-*")), ids=lambda out: out.name)
def test_every_stored_run_opens_whole(out):
    files = sorted(out.glob("*/*.parquet"))
    assert len(files) >= 4
    for path in files:
        fit, stored = regpipe.load(out, path.stem), pq.read_table(path)
        assert getattr(fit, path.parent.name).select(stored.column_names) == stored
        assert np.isfinite(fit.second_moment).all()
        assert fit.summary["formula"][0].as_py() in str(fit)


@pytest.mark.parametrize("kind", JOBS)
def test_a_model_in_format_1_scores(january, kind):
    fit, new = regpipe.load(HERE / f"format-1-{kind}"), january[january.origin == "JFK"]
    if kind == "penalty":
        terms, lasso = ["dep_delay", "distance", "air_time"], Lasso(summary(fit)["penalty"], tol=1e-12, max_iter=10**5)
        expected = make_pipeline(StandardScaler(), lasso).fit(january[terms], january.arr_delay).predict(new[terms])
    elif kind == "by":
        expected = smf.wls(JOBS[kind]["formula"], new, weights=new.distance).fit().predict(new)
    else:
        others = "air_time + dest + carrier" if kind == "absorbed" else "distance"
        expected = smf.ols(f"arr_delay ~ dep_delay + {others}", january).fit().predict(new)
    scored = fit.predict(new)["prediction"].to_numpy()
    assert np.isnan(scored).sum() <= (5 if kind == "absorbed" else 0)  # singletons have no effect to score with
    np.testing.assert_allclose(np.where(np.isnan(scored), expected, scored), expected, atol=1e-5)


@pytest.mark.parametrize("kind", JOBS)
def test_a_store_in_format_1_takes_refits(tmp_path, kind):
    out = shutil.copytree(HERE / f"format-1-{kind}", tmp_path / "out")
    old, data = regpipe.load(out), tmp_path / "data"
    for month in ("month=01", "month=02"):
        shutil.copytree(FLIGHTS / month, data / month)
        fit = regpipe.fit(data, out=out, **JOBS[kind])
        fresh = regpipe.fit(data, **JOBS[kind])
        np.testing.assert_allclose(fit.coefficients["estimate"], fresh.coefficients["estimate"], rtol=1e-7)
    assert fit.summary["model_id"][0] == old.summary["model_id"][0]
    assert regpipe.load(out, old.run_id).predict(data) == regpipe.load(HERE / f"format-1-{kind}").predict(data)
    assert len(pd.read_parquet(out / "summary").run_id.unique()) == 3


def test_new_columns_need_a_new_format():
    """A migration runs only when the number changes. So raise `FORMAT`, and add a store that has every table."""
    stored = {path.parent.name: pq.read_schema(path) for path in HERE.glob(f"format-{schema.FORMAT}*/*/*.parquet")}
    assert stored.pop("groups").names[:4] == SCHEMAS["groups"].names
    assert stored == {name: own for name, own in SCHEMAS.items() if name != "groups"}


def fields(type_, seen):
    """The attribute names of every class within a type, by the class's name."""
    if (cls := getattr(type_, "cls", None)) and hasattr(type_, "fields"):
        if cls.__name__ not in seen:
            seen[cls.__name__] = {field.name for field in type_.fields}
            for field in type_.fields:
                fields(field.type, seen)
        return seen
    single = (getattr(type_, name) for name in ("item_type", "value_type") if hasattr(type_, name))
    for inner in [*getattr(type_, "types", ()), *single]:
        fields(inner, seen)
    return seen


def test_the_schema_stores_every_attribute_of_a_model():
    """Otherwise one that has a default would silently take it when a model is loaded."""
    stored, held = (fields(msgspec.inspect.type_info(own), {}) for own in (schema.FittedModel, FittedModel))
    held["Column"].remove("value_type")
    assert "orders" in held["Frame"]
    assert stored == held


def test_format_1_opens_predicts_and_takes_new_runs(tmp_path):
    out = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "out")
    flights = pd.read_parquet(FLIGHTS / "month=01")
    new = pd.DataFrame({"dep_delay": [10], "origin": ["JFK"], "carrier": ["AA"]})
    first, second = (regpipe.load(out, path.stem) for path in sorted(out.glob("summary/*")))

    expected = smf.ols("arr_delay ~ dep_delay * origin", flights).fit(cov_type="HC1", use_t=True)
    assert column(first) == pytest.approx(dict(expected.params))
    low = expected.get_prediction(new).summary_frame().obs_ci_lower[0]
    assert first.predict(new, intervals=True)["prediction_low"].to_pylist() == pytest.approx([low])
    expected = smf.ols("arr_delay ~ dep_delay + carrier", flights[flights.origin == "JFK"]).fit()
    assert second.predict(new)["prediction"].to_pylist() == pytest.approx(list(expected.predict(new)))
    assert "origin=JFK" in str(second)

    latest = regpipe.fit(FLIGHTS / "month=01", "arr_delay ~ dep_delay * origin", vcov="hc1", out=out)
    assert regpipe.load(out).run_id == latest.run_id
    assert len(list(out.glob("coefficients/*"))) == 3
    assert json.loads((out / "_state/format.json").read_text()) == {"format": 2}


def test_a_model_in_format_1_gives_null_for_what_it_cannot_determine():
    """It is `y ~ x + twice + promo`, fitted where `twice` was 2x and `promo` was 0."""
    fit = regpipe.load(Path(__file__).with_name("format-1-aliased"))
    new = pd.DataFrame({"x": 40.0, "twice": [80, 81, 80], "promo": [0, 0, 1]})
    expected = np.polyval(np.polyfit([1, 2, 3, 5], [3.1, 4.9, 7.0, 11.2], 1), 40)
    assert fit.predict(new)["prediction"].to_pylist() == [pytest.approx(expected), None, None]


def test_format_2_opens_and_predicts():
    """It is `y ~ size + promo | shop`, fitted where `promo` was 0; `size` is ordered, and `shop` is a long decimal."""
    fit = regpipe.load(Path(__file__).with_name("format-2"))
    assert column(fit) == {"size[T.large]": pytest.approx(2.5), "promo": None}
    new = pd.DataFrame({"size": "large", "promo": [0, 1], "shop": Decimal("0.1234567890123456789")})
    assert fit.predict(new)["prediction"].to_pylist() == [pytest.approx(3.25), None]
