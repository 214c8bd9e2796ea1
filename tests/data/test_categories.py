from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import regpipe
from tests.data.support import LINE, count, estimates, lay_out, line, refusal
from tests.support import summary, write

ABC = pytest.approx({"Intercept": 1, "g[T.b]": 1, "g[T.c]": 4})
DICTIONARY = pa.dictionary(pa.int8(), pa.string())


@pytest.mark.parametrize("type_", [DICTIONARY, pa.string(), pa.large_string(), pa.string_view(), pa.binary()], ids=str)
def test_levels_are_matched_by_label(files, type_):
    data = files({"g": pa.array(["a", "b"], DICTIONARY), "y": [1, 2]}, {"g": pa.array(["b", "c"], type_), "y": [2, 5]})
    assert estimates(data, "y ~ g") == ABC
    assert count(data, "y ~ g", where="g <> 'a'") == 3


def test_a_level_that_no_used_row_has_gets_no_term(files):
    g = pd.Categorical(["c", "b", "a", "filtered", "dropped"], ["z", "c", "b", "a", "A", "filtered", "dropped"])
    frame = pd.DataFrame({"g": g, "y": [5, 2, 1, 9, None]})
    assert estimates(files(frame, frame), "y ~ g", where="g <> 'filtered'") == ABC


def test_narrow_dictionaries_that_together_have_more_levels_than_their_index_holds(files):
    tables = [
        pa.table({"g": pa.array([f"g{i}" for i in range(start, start + 100)], DICTIONARY), "y": np.arange(100) + start})
        for start in (0, 100)
    ]
    expected = pytest.approx({f"g[g{i}]": i for i in range(200)})
    assert estimates(files(*tables), "y ~ 0 + g") == expected
    assert estimates(pa.concat_tables(tables), "y ~ 0 + g") == expected


def test_numbers_that_pandas_called_categorical(files):
    data = files(*(pd.DataFrame({"g": pd.Categorical(g), "y": y}) for g, y in [([1, 2], [1, 2]), ([2, 10], [2, 5])]))
    assert estimates(data, "y ~ g") == pytest.approx({"Intercept": 1, "g[T.2]": 1, "g[T.10]": 4})


def test_a_padded_key_is_a_number_or_a_label_sorted_as_one(tmp_path):
    for month in range(1, 13):
        write(tmp_path / f"month={month:02}" / "a.parquet", {"x": [0, 1, 2], "y": 1 + 2 * month + np.arange(3)})
    assert estimates(tmp_path, "y ~ month + x") == pytest.approx({"Intercept": 1, "month": 2, "x": 1})
    assert list(estimates(tmp_path, "y ~ 0 + C(month)")) == [f"C(month)[{month}]" for month in range(1, 13)]
    assert count(tmp_path, where="month >= 9") == 12
    assert count(tmp_path, where="month = '09'") == 3
    assert estimates(tmp_path, "y ~ x | month", cluster=["month"]) == pytest.approx({"x": 1})
    groups = regpipe.fit(tmp_path, "y ~ x", by=["month"]).summary["group_key"].to_pylist()
    assert groups == [f"month={month}" for month in range(1, 13)]


def test_two_spellings_of_a_number_are_two_labels(tmp_path):
    lay_out(tmp_path, {"k=01/a.parquet": {"y": [1]}, "k=1/a.parquet": {"y": [2]}})
    assert estimates(tmp_path, "y ~ 0 + C(k)") == pytest.approx({"C(k)[01]": 1, "C(k)[1]": 2})
    assert "both '01' and '1'" in refusal(tmp_path, "y ~ k")
    assert "'k'" in refusal(tmp_path, "y ~ 1", where="k = 1")


def test_keys_are_decoded_and_may_be_null(tmp_path):
    names = ["New%20York", "a%2Fb+c", "__HIVE_DEFAULT_PARTITION__"]
    lay_out(tmp_path, {f"_city={name}/a.parquet": {"y": [y]} for y, name in enumerate(names)})
    assert estimates(tmp_path, "y ~ 0 + _city") == pytest.approx({"_city[New York]": 0, "_city[a/b+c]": 1})
    assert summary(regpipe.fit(tmp_path, "y ~ _city"))["n_dropped"] == 1
    assert estimates(tmp_path, "y ~ 1", where="_city IS NULL") == {"Intercept": 2}


def test_a_key_may_be_a_date(tmp_path):
    lay_out(tmp_path, {f"x={date(1970, 1, 1 + x)}/a.parquet": {"y": [1 + 2 * x]} for x in (1, 2, 30)})
    assert estimates(tmp_path) == LINE
    assert count(tmp_path, where="x < DATE '1970-01-31'") == 2


def test_a_key_that_is_also_stored_is_one_column(tmp_path):
    lay_out(tmp_path, {"x=1/a.parquet": line(1), "x=2/a.parquet": {"y": [5]}, "x=3/a.parquet": line(3)})
    assert estimates(tmp_path, "y ~ .") == LINE


def test_a_key_that_some_folders_lack(tmp_path):
    lay_out(tmp_path, {"x=1/a.parquet": {"y": [3]}, "old/a.parquet": {"y": [5]}})
    assert "'x' is absent from 1 of 2 files" in refusal(tmp_path)


def test_keys_count_in_a_list_of_folders_or_files_and_in_a_glob(tmp_path):
    lay_out(tmp_path, {f"x={x}/a.parquet": {"y": [1 + 2 * x]} for x in (1, 2, 3)})
    assert estimates([tmp_path / "x=1", tmp_path / "x=3" / "a.parquet"]) == LINE
    assert estimates(tmp_path / "x=*" / "*.parquet") == LINE


def test_an_id_with_a_million_levels_is_refused(tmp_path):
    path = write(tmp_path / "a.parquet", {"id": np.arange(10**6), "y": np.zeros(10**6)})
    assert "`y ~ x | id`" in refusal(path, "y ~ C(id)")


def test_groups_that_would_not_fit_in_memory_are_refused():
    columns = {f"x{i}": np.zeros(50_000, np.int8) for i in range(1000)}
    table = pa.table(columns | {"y": np.zeros(50_000), "id": np.arange(50_000)})
    assert "GB of memory" in refusal(table, "y ~ .", by=["id"])
