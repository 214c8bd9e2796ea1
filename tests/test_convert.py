"""Each conversion against Arrow's own."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regpipe.convert import to_arrow, to_numpy, to_rows, to_scalar

DTYPES = ["?", "i1", "i4", "i8", "u8", "f2", "f4", "f8", "M8[D]", "M8[s]", "M8[ns]", "m8[ms]", "m8[ns]"]
PARTS = [slice(None), slice(0), slice(3, None), slice(9, 18), slice(None, None, -2)]
MOMENT = datetime(2024, 2, 29, 1, 2, 3, 456789)
DROPPED = pa.list_(pa.struct([("column", pa.string()), ("rows", pa.int64())]))
LISTS = [
    (["a", "", "b\0c"], pa.string()),
    (["é", "", "日本", "🙂x"], pa.string()),
    (["é", "z"], pa.large_string()),
    ([b"\xff", b""], pa.binary()),
    ([True, False], pa.bool_()),
    ([-(2**63), 2**63 - 1], pa.int64()),
    ([2**64 - 1, 1], pa.uint64()),
    ([0.1, 3, float("inf")], pa.float32()),
    ([Decimal("-1.5"), Decimal("0.00"), Decimal("1E+2")], pa.decimal128(7, 2)),
    ([date.min, date.max], pa.date32()),
    ([-1, 19_000], pa.date32()),
    ([-1, 2**62], pa.timestamp("ns", "UTC")),
    ([MOMENT.replace(tzinfo=timezone(timedelta(hours=-5)))], pa.timestamp("us", "UTC")),
    ([time(1, 2)], pa.time64("us")),
    ([[{"column": "é", "rows": 3}, {"column": "y", "rows": None}], []], DROPPED),
]


def assert_same(found, expected):
    found.validate(full=True)
    assert found.type == expected.type
    assert found.equals(expected)


def sample(dtype):
    return (np.arange(21) * 7 % 5).astype(dtype)


@pytest.mark.parametrize("dtype", [*DTYPES, "U3"])
@pytest.mark.parametrize("mask", [None, np.arange(21) % 3 == 1, np.ones(21, bool), np.zeros(21, bool)])
def test_from_numpy(dtype, mask):
    for part in PARTS:
        values, masked = sample(dtype)[part], None if mask is None else mask[part]
        assert_same(to_arrow(values, mask=masked), pa.array(values.copy(), mask=masked))


def test_numpy_is_cast_only_without_loss():
    assert_same(to_arrow(np.arange(3), pa.float64()), pa.array([0.0, 1.0, 2.0]))
    with pytest.raises(pa.ArrowInvalid):
        to_arrow(np.array([0.5]), pa.int64())


@pytest.mark.parametrize(("values", "type_"), LISTS)
def test_from_python(values, type_):
    for own in (values, [None, *values] * 5, [None], []):
        assert_same(to_arrow(own, type_), pa.array(own, type_))
        assert_same(to_arrow(np.fromiter(own, object), type_), pa.array(own, type_))
    assert to_scalar(values[0], type_).equals(pa.scalar(values[0], type_))


@given(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.text()
    | st.dates()
    | st.times()
    | st.datetimes(timezones=st.sampled_from([None, UTC]))
    | st.timedeltas(timedelta(days=-(10**8)), timedelta(days=10**8))
    | st.from_regex(r"-?[0-9]{1,30}(\.[0-9]{1,30})?(e-?[0-9])?", fullmatch=True).map(Decimal)
)
def test_a_scalar_has_the_type_that_arrow_would_infer(value):
    assert to_scalar(value).equals(pa.scalar(value))


def test_a_duration_does_not_wrap_around():
    with pytest.raises(OverflowError):
        to_scalar(timedelta.max)


@pytest.mark.parametrize("dtype", [*DTYPES, "U3"])
@pytest.mark.parametrize("mask", [None, np.arange(21) % 3 == 1])
def test_to_numpy(dtype, mask):
    whole = pa.array(sample(dtype), mask=mask)
    for array in (whole[part] for part in PARTS):
        expected = array.to_numpy(zero_copy_only=False)
        for own in (array, pa.chunked_array([array]), pa.chunked_array([array[:2], array[2:]])):
            np.testing.assert_array_equal(to_numpy(own), expected, strict=True)


def test_to_numpy_fills_nulls_and_drops_zones():
    assert to_numpy(pa.array([1, None], pa.int32()), fill=7).tolist() == [1, 7]
    assert to_numpy(pa.array([True, None]), fill=False).tolist() == [True, False]
    assert to_numpy(pa.array([MOMENT], pa.timestamp("us", "Asia/Tokyo"))).tolist() == [MOMENT]
    assert to_numpy(pa.chunked_array([], pa.float64())).shape == (0,)


def test_to_rows():
    times = {zone or "local": pa.array([MOMENT, None], pa.timestamp("us", zone)) for zone in (None, "UTC", "+09:00")}
    table = pa.table({"name": ["é", None], **times})
    assert to_rows(table) == table.to_pylist()
    assert to_rows(table[:0]) == []
