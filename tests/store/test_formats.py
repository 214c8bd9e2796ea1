"""Each `format-*` is an `out` that a release wrote, `format-1` from January's flights. They must always open."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import regpipe
from tests.support import FLIGHTS, column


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
