"""A row that the fitted rows say nothing about gets a null."""

import numpy as np
import pandas as pd
import pytest

import regpipe
from tests.support import write


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 240))
    unit = np.arange(240) // 6
    columns = {"a": a, "b": b, "promo": 0, "total": a + b, "unit": unit, "size": np.sqrt(unit), "shop": unit % 2}
    return pd.DataFrame(columns | {"period": np.arange(240) % 3 + unit // 20 * 3, "y": a - b + noise})


def predictions(fit, rows):
    return fit.predict(rows)["prediction"].to_pylist()


def test_a_term_that_never_varied(tmp_path, data):
    regpipe.fit(data, "y ~ a + promo", out=tmp_path / "out")
    fit, new = regpipe.load(tmp_path / "out"), data[:3].assign(promo=[0, 1, 1e-9])
    expected = np.polyval(np.polyfit(data.a, data.y, 1), data.a[0])
    assert predictions(fit, new) == [pytest.approx(expected), None, None]
    assert fit.predict(new, intervals=True)["prediction_low"].null_count == 2
    scored = fit.predict(write(tmp_path / "new.parquet", new), out=tmp_path / "scored")
    assert (scored.rows, scored.missing, scored.unseen) == (3, 0, 2)


@pytest.mark.parametrize(
    ("formula", "spoil", "options"),
    [
        ("y ~ a + I(promo + 1700000000)", {"promo": 1}, {}),
        ("y ~ a + b + total", {"total": 7.0}, {}),
        ("y ~ a + b + total", {"total": 7.0}, {"weights": "size", "vcov": "hc1"}),
        ("y ~ a + shop + C(unit)", {"shop": 1}, {}),
        ("y ~ a + C(shop) + C(unit)", {"shop": 1}, {}),
        ("y ~ a + size | unit", {"size": 0.5}, {}),
        ("y ~ a + size | unit + period", {"size": 0.5}, {}),
        ("y ~ a | unit + period", {"period": 4}, {}),
        ("y ~ a | unit + shop + period", {"shop": 1}, {}),
        ("y ~ a + shop", {"shop": 3}, {"by": "unit"}),
    ],
)
def test_a_row_that_breaks_what_held_in_all_fitted_rows(data, formula, spoil, options):
    fit, row = regpipe.fit(data, formula, **options), data[12:13]
    assert None not in predictions(fit, data)
    assert None not in predictions(fit, row.assign(a=1e5, total=1e5 + row.b))
    assert predictions(fit, row.assign(**spoil)) == [None]


def test_single_precision_keeps_its_rows(data):
    a, b = (data[name].astype("float32") for name in "ab")
    data = data.assign(a=a, b=b, total=a + b)
    fit = regpipe.fit(data, "y ~ a + b + total")
    assert predictions(fit, data) == pytest.approx(predictions(regpipe.fit(data, "y ~ a + b"), data))
    assert predictions(fit, data[:1].assign(total=7.0)) == [None]


def test_a_group_with_its_own_reference_level_keeps_its_rows(data):
    fit = regpipe.fit(data.assign(half=data.unit // 20), "y ~ a * C(period)", by="half")
    assert None not in predictions(fit, data.assign(half=data.unit // 20))


def test_a_penalty_determines_every_row(data):
    fit = regpipe.fit(data, "y ~ a + b + total", estimator="ridge", penalty=0.1)
    assert None not in predictions(fit, data.assign(total=0))


def test_an_unknown_group_of_a_model_that_has_only_one(data):
    fit = regpipe.fit(data, "y ~ a + C(shop)", by="promo")
    assert [value is None for value in predictions(fit, data[:2].assign(promo=[0, 1]))] == [False, True]
