from datetime import UTC, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import regpipe
from tests.data.support import count, line, refusal
from tests.support import summary, write


def test_a_partition_that_cannot_match_is_not_opened(tmp_path):
    for k in (1, 2, 3):
        write(tmp_path / f"k={k}" / "a.parquet", line(1, 2, 3))
    (tmp_path / "k=2" / "a.parquet").write_text("damaged")
    assert summary(regpipe.fit(tmp_path, "y ~ x", where="k % 2 = 1 AND x > 1"))["files_read"] == 2
    assert "k=2/a.parquet is damaged" in refusal(tmp_path, where="k = 1 OR x > 1")


def test_the_first_partition_need_not_be_readable_if_it_cannot_match(tmp_path):
    write(tmp_path / "k=1" / "a.parquet", {"old": ["schema"]})
    write(tmp_path / "k=2" / "a.parquet", line(1, 2, 3))
    assert count(tmp_path, where="k = 2 AND x > 1") == 2


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    """Four row groups of 10,000 sorted rows. Reading the last is an error."""
    i = np.arange(40_000)
    columns = {"i": i, "x": i / 2, "s": np.repeat(list("abcd"), 10_000), "t": i.astype("M8[s]"), "y": np.sin(i)}
    path = tmp_path_factory.mktemp("groups") / "a.parquet"
    columns |= {
        "d": i.astype("M8[D]"),
        "e": i.astype("m8[s]"),
        "b": i < 10_000,
        "z": pa.array(i, pa.timestamp("s", "UTC")),
    }
    columns |= {"m": pa.array(i).cast(pa.decimal128(25, 2)), "c": pa.array(i.astype("i4"), pa.time32("s"))}
    write(path, columns | {"raw": columns["s"].astype("S")}, row_group_size=10_000, write_page_checksum=True)
    contents = bytearray(path.read_bytes())
    contents[pq.read_metadata(path).row_group(3).column(4).dictionary_page_offset + 1000] ^= 1
    path.write_bytes(contents)
    return path


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("i < 15000", 15_000),
        ("NOT i >= 14999.5", 15_000),
        ("x BETWEEN 1 AND 10", 19),
        ("i IN (1, 2, 25000) OR s = 'b'", 10_003),
        ("s <> 'd' AND y < 2", 30_000),
        ("t < '1970-01-01 01:00'", 3600),
        ("d < '1971-01-01' OR i IS NULL", 365),
        ("e < INTERVAL 1 HOUR", 3600),
        ("z < '1970-01-01 02:00+01:00'", 3600),
        ("m <= 99.5 OR c < '00:10'", 600),
        ("b = true OR raw = 'b'", 20_000),
    ],
)
def test_a_row_group_that_cannot_match_is_not_read(damaged, where, rows):
    assert count(damaged, where=where) == rows


def test_a_row_group_that_may_match_is_read(damaged):
    assert "is damaged" in refusal(damaged, where="i < 15000 OR i = 39999")


@pytest.mark.parametrize(
    ("where", "name"), [("i = 'one'", "i"), ("s > 1", "s"), ("x < INTERVAL 1 HOUR", "x"), ("e < '2024-01-31'", "e")]
)
def test_a_mistake_that_statistics_meet_first_names_the_column(tmp_path, damaged, where, name):
    write(tmp_path / "a.parquet", pq.ParquetFile(damaged).read_row_groups([0, 1, 2]))
    assert f"its part on {name!r}" in refusal(tmp_path, where=where)


def test_a_duration_deep_in_a_struct(tmp_path):
    seconds = pa.array(np.arange(40_000), pa.duration("s"))
    for name in "edcb":
        seconds = pa.StructArray.from_arrays([seconds], [name])
    write(tmp_path / "a.parquet", {"a": seconds, "y": np.sin(np.arange(40_000))}, row_group_size=10_000)
    assert count(tmp_path, "y ~ 1", where="a.b.c.d.e >= INTERVAL 10 HOUR") == 4000


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize("where", ["x <> 1", "x > 5", "NOT x < 5"])
def test_a_nan_that_statistics_omit_is_kept(tmp_path, where, statistics):
    x = np.where(np.arange(40_000) % 10_000 == 7, np.nan, 1)
    write(tmp_path / "a.parquet", {"x": x, "y": np.sin(np.arange(40_000))}, write_statistics=statistics)
    assert count(tmp_path, "y ~ 1", where=where) == 4


MOMENTS = [datetime(2024, 1, 31, hour, tzinfo=UTC) for hour in (1, 12, 23)]


@pytest.mark.parametrize(
    ("values", "where", "rows"),
    [
        (pa.array(MOMENTS, pa.timestamp("ns")), "v BETWEEN '0001-01-01' AND DATE '9999-12-31'", 3),
        (pa.array(MOMENTS, pa.timestamp("ms", "Asia/Tokyo")), "v >= '2024-01-31 12:00'", 2),
        (pa.array(MOMENTS, pa.timestamp("ms", "Asia/Tokyo")), "v > '2024-01-31 21:00+09:00'", 1),
        (pa.array(MOMENTS, pa.timestamp("ms", "Asia/Tokyo")), "v > TIMESTAMP '2024-01-31 21:00+09:00'", 1),
        (pa.array(MOMENTS, pa.timestamp("ms")), "v > TIMESTAMPTZ '2024-01-31 21:00+09:00'", 1),
        (pa.array(MOMENTS, pa.timestamp("ms")), "v < '2024-02-01' - INTERVAL 2 HOUR", 2),
        (pa.array([b"a\xffb", b"ab", b"b"]), "v LIKE 'a%b'", 2),
        (pa.array([time(1), time(12), time(23)]), "v >= '12:00'", 2),
        (pa.array([1, 60, 3600], pa.duration("s")), "v > INTERVAL 1 MINUTE", 1),
        (pa.array([1, 2**63, 2**64 - 1], pa.uint64()), "v > 9223372036854775808", 1),
        (pa.array([2**62, 2**62 + 1, 0]), f"v = {2**62 + 1}", 1),
        (pa.array(map(Decimal, ["0.1", "0.2", "0.3"]), pa.decimal32(3, 1)), "v + v > 0.2", 2),
        (pa.array([0.5, 1, 2]).cast(pa.float16()), "v >= 1", 2),
        (pa.array([0.1, 1, np.inf], pa.float32()), "v < 'inf' AND v <> '0.1'", 1),
        (pa.array([b"a", b"\xff", None]), "v <> 'a'", 1),
        (pa.array(MOMENTS), "date(v) = '2024-01-31'", 3),
        (pa.array([True, False, None]), "v = 1 OR v = 'false'", 2),
        (pa.array(["a", "b", "(" * 50], pa.string_view()), f"\"V\" IN ('a', '{'(' * 50}')", 2),
        (pa.array(["1", "2", "3"], pa.json_()), "v <> '1'", 2),
    ],
)
def test_other_types(tmp_path, values, where, rows):
    table = pa.table({"v": values, "y": [1, 2, 4]})
    assert count(table, "y ~ 1", where=where) == rows
    assert count(write(tmp_path / "a.parquet", table), "y ~ 1", where=where) == rows


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("x >", "syntax error"),
        ("x > 1 y", "syntax error"),
        ("s = 'a", "syntax error"),
        ("-- nothing", "syntax error"),
        ("x > 1; DROP TABLE t", "no semicolon"),
        ("x IN (SELECT 1)", "cannot use"),
        ("md5(s) = 'a'", "cannot use MD5(s)"),
        ("date(t, 'America/New_York') = d", "each function takes one argument"),
        ("mod(x, 2, 3) = 1", "each function takes one argument"),
        ("like('a%', s)", "each function takes one argument"),
        ("date() = d", "syntax error"),
        ("x BETWEEN SYMMETRIC 3 AND 1", "cannot use"),
        ("datetime(t) > d", "cannot use DATETIME"),
        ("x(+) = 1", "cannot use"),
        ("TRY_CAST(s AS DATE) IS NULL", "cannot use TRY_CAST"),
        ("CAST(t AS DATE DEFAULT 1 ON CONVERSION ERROR) = d", "cannot use"),
        ("t > TIMESTAMP(0) '2024-01-31 12:00:00.5'", "TIMESTAMP(0)"),
        ("t > d + INTERVAL '1' DAY TO HOUR", "cannot use"),
        ("t > d + INTERVAL 2*30 MINUTE", "cannot use"),
        ("t > d + INTERVAL 1.5 HOUR", "INTERVAL '1.5 hour'"),
        ("t > d + INTERVAL '1 hour ago'", "not an interval"),
        ("t > d + INTERVAL 1 MONTH", "weeks, days, hours"),
        ("0 < x < 2", "0 < x AND x < 9"),
        ("x = 1 = x", "chains comparisons"),
        ("x > '1.5'", "leave out the quotes"),
        ("d >= '2024-01-31 12:00'", "put DATE or TIMESTAMP before it"),
        ("t > '2024-01-31 12:00+01:00'", "the column has no time zone"),
        ("t > '2024-01-31-05:00'", "not a date"),
        ("c > '12:00+01:00'", "has an offset"),
        ("s LIKE 'a!' ESCAPE '!'", "ends with its escape character"),
        ("s LIKE 'a' ESCAPE '!!'", "one character"),
        ("s LIKE s", "must be a constant"),
        ("s > 1", "'s'"),
        ("x = 'one'", "'x'"),
        ("x LIKE 'a'", "'x'"),
        ("s", "'s'"),
        ("s = a", "no column 'a'"),
        ("d > 2024-01-31", "dates are written '2024-01-31'"),
        ("d > DATE '2024-13-01'", "cannot be read"),
        ("d > d - INTERVAL 1e30 DAY", "cannot be read"),
        ("d > d - INTERVAL 999999999 DAY", "too long an interval"),
        ("x * 9223372036854775807 > 0", "overflow"),
        pytest.param("(" * 33 + "x > 1" + ")" * 33, "more than 32 deep", id="nested"),
        ("d > TIMESTAMP '2024-01-31 00:00:00.000000003'", "finer than a microsecond"),
        pytest.param("x" + " + 1" * 5000 + " > 1", "operations deep", id="summed"),
        pytest.param("x > 1 OR " * 20_000, "the limit is 100,000", id="long"),
    ],
)
def test_a_bad_condition_gets_one_message(where, message):
    table = pa.table(line(1, 2, 3, s=["a", "b", "c"], d=[moment.date() for moment in MOMENTS]))
    table = table.append_column("t", pa.array(MOMENTS, pa.timestamp("s"))).append_column("c", pa.array([time(1)] * 3))
    assert message in refusal(table, where=where)


@pytest.mark.parametrize(
    "where",
    [
        f"x IN ({', '.join(map(str, range(2, 5000)))})",
        " OR ".join(f"x = {i}" for i in range(2, 2000)),
        "(" * 32 + "x > 1" + ")" * 32,
    ],
    ids=["list", "alternatives", "nested"],
)
def test_a_long_condition_within_the_limits(where):
    assert count(pa.table(line(1, 2, 3)), where=where) == 2
