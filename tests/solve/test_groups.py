import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import regpipe
from tests.support import write, write_split


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y + y2 ~ x * g", {"vcov": "hc1", "weights": "w"}),
        ("y ~ x + g", {"cluster": ["firm", "year"]}),
        ("y ~ x + z | firm", {"cluster": "region"}),
        ("y ~ x | firm + year", {"vcov": "hc1", "weights": "w"}),
        ("y ~ x + z + g", {"estimator": "lasso", "penalty": 0.1}),
        ("y ~ x + z | year", {"estimator": "ridge", "penalty": 0.1}),
    ],
)
def test_each_group_equals_its_own_fit(tmp_path, panel, formula, options):
    panel.loc[::13, "x"] = np.nan
    fit = regpipe.fit(write_split(tmp_path, panel, 3), formula, by="shop", **options)
    numbers = {
        "coefficients": ["estimate", "std_error", "p_value"],
        "summary": ["n", "n_dropped", "rank", "r_squared", "sigma", "f_statistic", "aic", "condition_number"],
        "directions": ["variance", "regret"],
    }
    for shop, rows in panel.groupby("shop"):
        own = regpipe.fit(rows, formula, **options)
        for table, names in numbers.items():
            found = getattr(fit, table).to_pandas().query(f"group_key == 'shop={shop}'")
            np.testing.assert_allclose(found[names], getattr(own, table).to_pandas()[names], rtol=1e-7, atol=1e-12)


def test_a_bad_group_harms_no_other():
    data = pd.DataFrame(
        [("fine", x, 1 + 2 * x + (-1) ** x) for x in range(9)]
        + [("flat", 5, y) for y in (1, 2, 3)]
        + [("lone", 1, 7), ("empty", None, 1), (None, 1, 1)]
        + [("huge", 1e15 * x, 1e-9 * x) for x in range(9)],
        columns=["k", "x", "y"],
    )
    fit = regpipe.fit(data, "y ~ x", by="k")
    models, terms = fit.summary.to_pandas().set_index("group_key"), fit.coefficients.to_pandas().set_index("group_key")
    assert dict(models.status != "ok") == {
        "k=empty": True,
        "k=fine": False,
        "k=flat": False,
        "k=huge": False,
        "k=lone": False,
    }
    assert (models.n["k=empty"], models.n_dropped["k=empty"]) == (0, 1)
    assert terms.estimate["k=empty"].isna().all()
    assert list(terms.estimate["k=fine"]) == pytest.approx([1 + 1 / 9, 2])
    assert terms.estimate["k=huge"].iloc[1] == pytest.approx(1e-24, rel=1e-12, abs=0)
    assert (terms.estimate["k=flat"].iloc[0], list(terms.aliased["k=flat"])) == (pytest.approx(2), [False, True])
    assert terms.std_error["k=lone"].isna().all()


def test_a_group_without_the_reference_level_takes_its_own_first(panel):
    data = panel[(panel.shop != 2) | (panel.g != "a")]
    found = (
        regpipe.fit(data, "y ~ x + g", by="shop")
        .coefficients.to_pandas()
        .query("group_key == 'shop=2'")
        .set_index("term")
    )
    own = regpipe.fit(data[data.shop == 2], "y ~ x + g").coefficients.to_pandas().set_index("term")
    assert found.aliased["g[T.b]"]
    np.testing.assert_allclose(found.estimate[own.index], own.estimate)
    assert list(found.reference[own.index[2:]]) == ["b", "b"]


def test_the_groups_table_keeps_the_columns_types():
    days = [datetime.date(2024, 1, 1 + index % 2) for index in range(8)]
    data = pa.table({"y": range(8), "store": pa.array([12] * 8, pa.int16()), "day": days, "kind": ["a/b"] * 8})
    groups = regpipe.fit(data, "y ~ 1", by=["store", "day", "kind"]).groups
    assert groups.select(["store", "day", "kind"]) == data.select(["store", "day", "kind"]).slice(0, 2)
    assert groups["group_key"][0].as_py() == "store=12/day=2024-01-01/kind=a%2Fb"


def test_groups_that_cannot_fit_in_memory_are_refused():
    data = pa.table({"k": np.arange(200_000), "g": (np.arange(200_000) % 3000).astype(str), "y": np.ones(200_000)})
    with pytest.raises(regpipe.LimitError, match="200,000 groups"):
        regpipe.fit(data, "y ~ g", by="k")


def test_cross_validation_on_daily_files_of_one_row_a_group(tmp_path):
    random = np.random.default_rng(0)
    for day in range(60):
        x, noise = random.normal(size=(2, 3))
        write(tmp_path / f"day={day}" / "part.parquet", {"store": [1, 2, 3], "x": x, "y": 2 * x + noise / 10})
    fit = regpipe.fit(tmp_path, "y ~ x", by="store", estimator="ridge")
    assert fit.summary["status"].to_pylist() == ["ok"] * 3
    assert fit.coefficients["estimate"].to_pylist()[1::2] == pytest.approx([2] * 3, abs=0.1)
    assert fit.path["loss_std_error"].null_count == 0


def test_by_columns_with_the_names_of_the_tables_own(panel):
    fit = regpipe.fit(panel.assign(response_=panel.g, response=panel.shop), "y ~ x", by=["response_", "response"])
    assert fit.groups.column_names[4:] == ["response_", "response__"]
