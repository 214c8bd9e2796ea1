import unicodedata

import numpy as np
import pytest

import regpipe
from tests.data.support import LINE, count, estimates, lay_out, line, refusal
from tests.support import column, summary, write


def test_order_and_unused_columns_do_not_matter(files):
    assert estimates(files(line(1, 2, z=["a", "b"]), {"z": [1, 2], "w": [[1], []], "y": [7, 9], "x": [3, 4]})) == LINE


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ ."])
def test_a_column_that_some_files_lack(files, formula):
    message = refusal(files(line(1, 2, z=[1, 5]), line(3, 4), line(5, 6, z=[2, 2])), formula)
    assert "'z' is absent from 1 of 3 files" in message
    assert "f1.parquet" in message


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ ."])
def test_a_column_added_later(files, formula):
    assert "'z' is absent from 1 of 2 files" in refusal(files(line(1, 2), line(3, 4, z=[1, 5])), formula)


def test_a_column_of_where_that_some_files_lack(files):
    assert "'z' is absent from 1 of 2 files" in refusal(files(line(1, 2), line(3, 4, z=[1, 5])), where="z > 0")


def test_case_is_ignored(files):
    data = files({"Price": [1, 2], "y": [3, 5]}, {"price": [3, 4], "Y": [7, 9]})
    assert estimates(data, "y ~ price", where="PRICE > 0") == pytest.approx({"Intercept": 1, "price": 2})
    assert list(estimates(data, "y ~ .").values()) == pytest.approx([1, 2])


def test_case_counts_where_a_file_has_both(files):
    both = line(1, 2, 3, X=[5, 1, 4])
    data = files(both, {"X": [1], "y": [3]})
    found = estimates(data / "*f0.parquet", "y ~ x + X")
    assert found == pytest.approx({"Intercept": 1, "x": 2, "X": 0}, abs=1e-9)
    assert "f1.parquet" in refusal(data)


@pytest.mark.parametrize("name", ["unit price", "größe", "a.b", "a + b", "2024", "it's (so)", "価格"])
def test_backticks_quote_any_name(files, name):
    data = files({name: [1, 2], "y": [3, 5]}, {unicodedata.normalize("NFD", name): [3, 4], "y": [7, 0]})
    assert estimates(data, f"y ~ `{name}`", where=f"`{name}` < 4") == pytest.approx({"Intercept": 1, name: 2})


@pytest.mark.parametrize(
    "options", [{"formula": "y ~ prise"}, {"where": "prise > 0"}, {"weights": "prise"}, {"by": ["prise"]}], ids=str
)
def test_a_misspelt_column_gets_the_nearest_names(tmp_path, options):
    assert "Did you mean 'price'?" in refusal(write(tmp_path / "a.parquet", line(1, 2, price=[1, 2])), **options)


def test_a_dot_leaves_out_bookkeeping_and_columns_with_another_role(tmp_path):
    random = np.random.default_rng(0)
    for k in (1, 2):
        labels = {name: random.integers(0, 3, 60) for name in ("firm", "store", "state")}
        numbers = {name: random.random(60) for name in ("y", "x", "w", "__index_level_0__", "__null_dask_index__")}
        write(tmp_path / f"k={k}" / "a.parquet", labels | numbers)
    assert list(estimates(tmp_path, "y ~ . | firm", weights="w", cluster=["state"], by=["store"])) == ["x", "k"]


def test_nulls_and_nan_are_dropped_and_counted(files):
    data = files(line(1, 2), {"x": [3, np.nan, None], "y": [7, 0, 0]})
    fit = regpipe.fit(data, "y ~ x")
    assert (column(fit), summary(fit)["n"], summary(fit)["n_dropped"]) == (LINE, 3, 2)
    assert "x 2" in str(fit)
    assert "f1.parquet, 'x' has a null or NaN" in refusal(data, missing="error")


@pytest.mark.parametrize(
    ("bad", "term"),
    [(np.inf, "x"), (-np.inf, "x"), (1e200, "x"), (0, "log(x)"), (-1, "log(x)"), (-1, "sqrt(x)"), (0, "I(1 / x)")],
)
def test_a_value_that_is_not_finite_names_the_file_and_the_term(files, bad, term):
    data = files(line(1.0, 2.0), {"x": [3.0, bad], "y": [7.0, 9.0]}, line(4.0, 5.0))
    assert f"f1.parquet, {term} " in refusal(data, f"y ~ {term}")
    assert count(data, f"y ~ {term}", where="x BETWEEN 1 AND 9") == 5


def test_empty_files_have_no_effect(files):
    data = files({"x": [], "y": []}, line(1, 2, 3), {"other": []}, {"x": [50], "y": [0]})
    assert estimates(data, where="x < 50") == LINE
    assert estimates(data, "y ~ .", where="x < 50") == LINE


def test_with_no_rows_the_error_says_where_they_went(tmp_path):
    lay_out(tmp_path, {"a/k=1/a.parquet": {"x": [1, None, None], "y": [1, 2, 3]}, "b/a.parquet": line()})
    assert "1 were left out by `where`; 2 had a missing value (x 2)" in refusal(tmp_path / "a", where="y > 1")
    assert "`where` matches none of the 1 files" in refusal(tmp_path / "a", where="k = 2")
    assert "are empty" in refusal(tmp_path / "b")
