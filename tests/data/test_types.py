from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import regpipe
from tests.data.support import LINE, estimates, line, refusal
from tests.support import column, reference, summary, write


def typed(xs, type_):
    values = [Decimal(str(x)) for x in xs] if pa.types.is_decimal(type_) else xs
    return {"x": pa.array(values).cast(type_), "y": [1.0 + 2 * x for x in xs]}


@pytest.mark.parametrize(
    ("xs", "type_"),
    [
        ([1, 2], pa.int64()),
        ([-128, 127], pa.int8()),
        ([0, 255], pa.uint8()),
        ([1, 2**32 - 1], pa.uint32()),
        ([1, 2], pa.uint64()),
        ([0.5, 1.5], pa.float16()),
        ([0.5, 1.5], pa.float32()),
        ([True, False], pa.bool_()),
        ([-1.25, 2.01], pa.decimal32(5, 2)),
        ([-1.25, 2.01], pa.decimal128(5, 2)),
        ([-1.25, 2.01], pa.decimal128(38, 18)),
        ([-1.25, 2.01], pa.decimal256(10, 2)),
    ],
    ids=str,
)
def test_each_file_is_widened_on_its_own(files, xs, type_):
    assert estimates(files(typed(xs, type_), line(2.5, 3.1))) == LINE


def test_a_double_is_not_narrowed_to_an_earlier_float(files):
    fit = regpipe.fit(files(typed([1, 2], pa.float32()), line(0.1, 1 / 3)), "x ~ 1")
    assert column(fit)["Intercept"] == pytest.approx((3.1 + 1 / 3) / 4, rel=1e-14)


@pytest.mark.parametrize(
    ("xs", "type_"),
    [
        ([10_000 + i for i in range(100)], pa.float32()),
        ([50_000, 60_000, 70_000], pa.int32()),
        ([1.7e9 + i for i in range(100)], pa.float64()),
    ],
    ids=["float32", "int32", "epoch"],
)
def test_large_values_neither_overflow_nor_cancel(files, xs, type_):
    assert estimates(files(typed(xs[:2], type_), typed(xs[2:], type_)))["x"] == pytest.approx(2, rel=1e-12)


@pytest.mark.parametrize(("start", "type_"), [(2**62, pa.int64()), (2**63, pa.uint64()), (10**20, pa.decimal128(30))])
def test_integers_that_float64_blurs_are_refused_as_numbers_and_distinct_as_labels(files, start, type_):
    data = files(*({"x": pa.array([start + i, start + i + 1], type_), "y": [i, i + 1.0]} for i in (0, 2)))
    assert "too close together" in refusal(data)
    assert estimates(data, "y ~ 0 + C(x)") == pytest.approx({f"C(x)[{start + i}]": i for i in range(4)})


@pytest.mark.parametrize(
    ("first", "second", "per_unit"),
    [
        (pa.timestamp("s"), pa.timestamp("ns"), 10**9),
        (pa.timestamp("s", "Asia/Tokyo"), pa.timestamp("us", "UTC"), 10**6),
        (pa.duration("s"), pa.duration("ms"), 1000),
        (pa.date32(), pa.date64(), 86_400_000),
    ],
    ids=str,
)
def test_times_are_seconds_and_dates_are_days(files, first, second, per_unit):
    data = files(
        {"x": pa.array([1, 2], first), "y": [3, 5]}, {"x": pa.array([3 * per_unit, None], second), "y": [7, 0]}
    )
    assert estimates(data) == LINE


@pytest.mark.parametrize(
    ("levels", "names"),
    [
        ([1, 2], ["1", "2"]),
        (["a", "b"], ["a", "b"]),
        (pa.array([1, 2], pa.decimal32(5)), ["1", "2"]),
        ([False, True], ["False", "True"]),
        ([b"a", b"\xff"], ["a", "\\xff"]),
        ([date(2024, 1, 1), date(2024, 1, 2)], ["2024-01-01", "2024-01-02"]),
        ([datetime(2024, 1, 1), datetime(2024, 1, 2, 3)], ["2024-01-01 00:00:00", "2024-01-02 03:00:00"]),
    ],
)
def test_labels_of_any_type_beside_a_file_of_nulls(files, levels, names):
    data = files({"g": levels, "y": [1, 2]}, {"g": pa.nulls(2), "y": [8, 9]})
    assert estimates(data, "y ~ 0 + C(g)") == pytest.approx({f"C(g)[{names[0]}]": 1, f"C(g)[{names[1]}]": 2})


def test_a_label_that_a_null_turned_into_a_float_is_the_same_label(files):
    data = files({"k": [1, 2], "y": [1, 2]}, {"k": [2.0, 3.0, np.nan], "y": [2, 5, 9]})
    assert list(estimates(data, "y ~ C(k, ref=2)").values()) == pytest.approx([2, -1, 3])


def test_a_float_and_a_double_that_print_alike_are_one_label(files):
    data = files(*({"k": pa.array([0.1, 0.2], type_), "y": [1, 2]} for type_ in (pa.float32(), pa.float64())))
    assert estimates(data, "y ~ 0 + C(k)") == pytest.approx({"C(k)[0.1]": 1, "C(k)[0.2]": 2})


def test_a_column_of_the_null_type_is_missing(files):
    fit = regpipe.fit(files(line(1, 2, 3), {"x": pa.nulls(2), "y": [8.0, 9.0]}), "y ~ x")
    assert (column(fit), summary(fit)["n_dropped"]) == (LINE, 2)


@pytest.mark.parametrize("other", [["3", "4"], [date(2024, 1, 1)] * 2, [[3], [4]]], ids=["text", "date", "list"])
def test_kinds_that_differ_name_the_files(files, other):
    message = refusal(files(line(1, 2), {"x": other, "y": [7.0, 9.0]}))
    assert "'x'" in message
    assert "f1.parquet" in message
    assert "f0.parquet" in message or "list" in message


@pytest.mark.parametrize("x", [pa.array([[1], [2]]), pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8()))])
def test_a_list_or_map_is_refused_only_as_a_term(tmp_path, x):
    path = write(tmp_path / "a.parquet", {"z": x, **line(1, 2)})
    assert type(x).__name__.removesuffix("Array").lower() + "<" in refusal(path, "y ~ z")
    assert estimates(path) == LINE


def test_the_field_of_a_struct(files):
    data = files(
        {"s": [{"x": 1, "t": {"g": "a"}}, {"x": 2, "t": {"g": "a"}}, None], "y": [3, 5, 0]},
        {"s": [{"t": {"g": "b"}, "l": [1], "x": 3.5}, {"t": {"g": "c"}, "l": [], "x": 4}], "y": [8, 0]},
    )
    assert estimates(data, "y ~ s.x", where="s.t.g <> 'c'") == pytest.approx({"Intercept": 1, "s.x": 2})
    assert "is a struct" in refusal(data, "y ~ s")


def test_unreadable_notes_of_pandas_are_passed_over(tmp_path):
    table = pa.table(line(1, 2, 3), metadata={"pandas": "not JSON"})
    pq.write_table(table, tmp_path / "a.parquet")
    assert estimates(tmp_path) == LINE


def test_every_file_of_parquet_testing_gives_its_means():
    checked = 0
    for path in sorted(reference("parquet-testing").rglob("*.parquet")):
        file = pq.ParquetFile(path)
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
        numeric = [field.name for field in file.schema_arrow if any(test(field.type) for test in tests)]
        for name in [name for name in numeric if name != "bitwidth0"]:
            values = [v for g in range(file.num_row_groups) for v in file.read_row_group(g, [name])[0].to_pylist()]
            values = np.array([float(value) for value in values if value is not None and value == value])
            if len(values):
                mean = pytest.approx(values.mean(), rel=1e-9, abs=1e-12 * np.abs(values).max())
                assert estimates(path, f"`{name}` ~ 1") == {"Intercept": mean}, (path.name, name)
            else:
                assert "no rows" in refusal(path, f"`{name}` ~ 1"), (path.name, name)
            checked += 1
    assert checked > 150


def test_the_mean_of_a_huge_constant():
    path = next(reference("parquet-testing").rglob("delta_binary_packed.parquet"))
    assert estimates(path, "bitwidth0 ~ 1") == {"Intercept": pytest.approx(6374628540732951412)}
