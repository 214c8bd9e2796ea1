"""The types of partition keys, as several writers spell their values."""

import dask.dataframe as dd
import pandas as pd
import pytest

from tests.data.support import count, estimates, lay_out, refusal


def folders(path, *values, file="a.parquet"):
    return lay_out(path, {f"k={value}/{file}": {"y": [float(y)]} for y, value in enumerate(values)})


def test_doubles_as_java_spells_them(tmp_path):
    for k in ("0.5", "1.0E7", "2.5E-4", "-1.0E8", "NaN", "Infinity"):
        lay_out(tmp_path, {f"k={k}/a.parquet": {"y": [3 * float(k) if k[0] not in "NI" else 0.0]}})
    assert estimates(tmp_path, "y ~ 0 + k", where="k < 1e9") == pytest.approx({"k": 3})
    assert count(tmp_path, "y ~ C(k)") == 5


@pytest.mark.parametrize("values", [("12e3", "1234"), ("INF", "Nan")])
def test_ids_and_words_that_would_parse_as_doubles_are_text(tmp_path, values):
    assert list(estimates(folders(tmp_path, *values), "y ~ 0 + k")) == [f"k[{value}]" for value in sorted(values)]


@pytest.mark.parametrize(
    "values",
    [
        ("2024-01-01 05:00:00", "2024-01-01 07:00:00", "9999-12-31 00:00:00"),
        ("2024-01-01T05:00:00.000000000", "2024-01-01T07:00:00.000000000", "9999-12-31T23:59:59.999999000"),
        ("2024-01-01 07:00:00+02", "2024-01-01 05:00:00-02", "9999-12-31 00:00:00Z"),
        ("2024-01-01", "2024-01-01T07:00", "2024-01-01 07:00:00"),
    ],
)
def test_timestamps_however_they_are_spelt(tmp_path, values):
    data = folders(tmp_path, *values)
    assert estimates(data, "y ~ 1", where="k > '2024-01-01T06:00'") == {"Intercept": 1.5}
    assert list(estimates(data, "y ~ k")) == ["Intercept", "k"]


@pytest.mark.parametrize("other", ["2024-01-01 07:00:00Z", "9999-12-31 23:59:59.9999999"])
def test_times_that_no_type_holds_are_labels_and_cannot_be_compared(tmp_path, other):
    data = folders(tmp_path, "2024-01-01 05:00:00", other)
    assert "cannot be compared" in refusal(data, "y ~ 1", where="k > '2024-01-01T06:00'")
    assert len(estimates(data, "y ~ 0 + C(k)")) == 2


@pytest.mark.parametrize("values", [["a/b", "a/c"], ["N/A", "yes"], ["1/2", "1/3"]])
def test_a_slash_that_dask_left_in_a_value_is_refused(tmp_path, values):
    frame = pd.DataFrame({"k": values, "j": 1, "y": [1.0, 2.0]})
    dd.from_pandas(frame, npartitions=1).to_parquet(tmp_path, partition_on=["k", "j"])
    assert "%2F" in refusal(tmp_path, "y ~ C(k)")
    assert "%2F" in refusal(tmp_path, "y ~ 1", where=f"k = '{values[0]}'")
    assert count(tmp_path, "y ~ 1", where="j = 1") == 2


@pytest.mark.parametrize(
    ("values", "file"),
    [
        (("a/events", "b/events"), "part.0.parquet"),
        (("2024-01-01/first", "2024-01-02/second"), "part.0.parquet"),
        (("a/first", "b/second"), "part-0.parquet"),
    ],
)
def test_other_folders_below_a_key_are_layout(tmp_path, values, file):
    terms = estimates(folders(tmp_path, *values, file=file), "y ~ 0 + C(k)")
    assert list(terms) == [f"C(k)[{value.partition('/')[0]}]" for value in values]
