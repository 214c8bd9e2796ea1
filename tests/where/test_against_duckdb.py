"""Random conditions keep the rows that DuckDB keeps, with and without pruning."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from unittest.mock import patch

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from regpipe.data import batches
from regpipe.data.batches import Reader, RowGroups
from regpipe.data.columns import Selection
from regpipe.data.source import find_source
from regpipe.data.survey import Survey
from regpipe.plan.scope import prune_by_keys
from regpipe.where.sql import parse
from tests.support import write

ROWS = 36
VALUES = {
    "i": ([-3, 0, 1, 2, 5, 6], pa.int32()),
    "u": ([0, 1, 5, 200], pa.uint8()),
    "f": ([-1.5, -0.0, 0.1, 1.0, 5.5, np.inf, np.nan], pa.float64()),
    "r": ([-1.5, 0.1, 1.0, 5.5, np.nan], pa.float32()),
    "m": ([Decimal(text) for text in ("-1.50", "0.10", "1.00", "5.50")], pa.decimal128(6, 2)),
    "s": (["", "a", "ab", "A", "a%", "a\\b", "it's", "é"], pa.string()),
    "d": ([date(1969, 12, 31), date(2024, 1, 31), date(2024, 2, 1)], pa.date32()),
    "t": ([datetime(1969, 12, 31, 23), datetime(2024, 1, 31), datetime(2024, 1, 31, 12, 30)], pa.timestamp("us")),
    "e": ([timedelta(seconds=count) for count in (-5, 60, 3600, 5400, 93_600)], pa.duration("ms")),
    "z": ([datetime(2024, 1, 31, hour, tzinfo=UTC) for hour in (0, 3, 23)], pa.timestamp("us", "Asia/Tokyo")),
    "c": ([time(0), time(12), time(12, 30)], pa.time64("us")),
    "w": ([Decimal(text) for text in ("-1e25", "0.1", "5.5", "1e25")], pa.decimal128(30, 3)),
    "b": ([False, True], pa.bool_()),
}
KEYS = [(1, "a", date(2024, 1, 31)), (5, "ab", date(2024, 2, 1)), (None, "é", None), (2, None, date(2024, 1, 31))]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Files of small row groups with runs of equal values, so that statistics often decide; and DuckDB's copy."""
    folder, random, tables = tmp_path_factory.mktemp("where"), np.random.default_rng(0), []
    for index, (k, city, day) in enumerate(KEYS):
        columns = {"id": np.arange(ROWS) + index * ROWS}
        for name, (values, type_) in VALUES.items():
            picks = random.integers(0, len(values) + 1, ROWS // 2).repeat(2)
            columns[name] = pa.array([[*values, None][pick] for pick in picks], type_)
        path = f"k={k}/city={city}/kd={day}/a.parquet".replace("None", "__HIVE_DEFAULT_PARTITION__")
        write(folder / path, columns, row_group_size=3)
        keys = {"k": (k, pa.int64()), "city": (city, pa.string()), "kd": (day, pa.date32())}
        tables.append(pa.table(columns | {name: pa.array([v] * ROWS, type_) for name, (v, type_) in keys.items()}))
    with duckdb.connect(config={"threads": 1}) as database:
        database.from_arrow(pa.concat_tables(tables)).create("data")
        database.execute("SET error_on_division_by_zero = false")
        database.execute("SET TimeZone = 'UTC'")
        database.execute("PRAGMA disable_optimizer")  # so that the oracle prunes and rewrites nothing
        yield find_source(str(folder)), database


def words(text):
    return st.sampled_from(text.split("|"))


def spelt(template, *parts):
    return st.builds(template.format, *parts)


def comparisons(values, constants):
    maybe_not, constants = words("|NOT "), constants | st.just("NULL")
    # One double in a list makes DuckDB compare a float32 as a double with all the rest, too. We compare in pairs.
    listed = constants.map(lambda constant: constant.removesuffix("e0"))
    return st.one_of(
        spelt("{} {} {}", values, words("<|<=|=|<>|!=|>=|>"), constants | values),
        spelt("{} {} {}", constants, words("<|<=|=|<>|>=|>"), values),
        spelt("{} {}BETWEEN {} AND {}", values, maybe_not, listed, listed),
        spelt("{} {}IN ({})", values, maybe_not, st.lists(listed, min_size=1, max_size=3).map(", ".join)),
        spelt("{} IS {}NULL", values, maybe_not),
    )


NUMBER, CONSTANT = words("i|u|f|r|m|k"), words("0|1|2|5|-3|0.1|1.0|5.5|-1.5|1e0|5.5e0|99999999999")
SIGNED = words("i|f|r|m|k")
ARITHMETIC = st.one_of(
    spelt("({} {} {})", SIGNED, words("+|-|*|/|%"), SIGNED | words("0|2|-3|0.5|0.1|2e0")),
    spelt("{}({})", words("-|abs"), SIGNED),
    spelt("{}({})", words("year|month|day"), words("d|t|kd")),
    words("(d - kd)|hour(t)|EXTRACT(month FROM d)"),
)
TEXT = words("s|city|s|lower(s)|upper(city)")
DATE = words("DATE '2024-01-31'|DATE '2024-02-01'|TIMESTAMP '2024-01-31 12:30:00'|DATE '1970-01-01'")
INTERVAL = spelt("INTERVAL {}", words("1 HOUR|'1' MINUTE|'1.5 hours'|'-5 seconds'|'1 day 02:00:00'|'1 day -2 hours'"))
ATOM = st.one_of(
    comparisons(NUMBER, CONSTANT),
    comparisons(ARITHMETIC, CONSTANT),
    comparisons(TEXT, words("''|'a'|'ab'|'B'|'it''s'|'é'")),
    comparisons(words("d|t|kd|(d + 1)|(t - INTERVAL 12 HOUR)|CAST(t AS DATE)"), DATE),
    comparisons(words("d|kd"), words("'2024-01-31'|'2024-02-01'")),
    comparisons(st.just("t"), words("'2024-01-31'|'2024-01-31 12:30:00'")),
    comparisons(st.just("z"), DATE | words("'2024-01-31 12:00:00+09:00'|TIMESTAMPTZ '2024-01-31 18:00:00-05:00'")),
    comparisons(words("e|(t - z)|(z - d)"), INTERVAL),
    comparisons(st.just("c"), words("'12:00:00'|'12:15:00'")),
    comparisons(st.just("w"), words("0|0.1|5.5|99999999999")),
    spelt("{} {}{} {}", TEXT, words("|NOT "), words("LIKE|ILIKE"), words("'a%'|'_'|'%b'|'a\\b'|'%'|''|'É'")),
    words("b|b = false|b IS TRUE|b IS NOT FALSE|TRUE|NULL"),
)
CONDITION = st.recursive(
    ATOM, lambda inner: spelt("NOT ({})", inner) | spelt("({} {} {})", inner, words("AND|OR"), inner), max_leaves=4
)


def rows_kept(source, text, prune):
    condition, survey = parse(text), Survey(source.files, source.keys)
    files = prune_by_keys(source, source.files, survey, condition) if prune else source.files
    selection = Selection(tuple(survey.columns(["id", *condition.columns()]).values()), source.keys)
    with patch.object(batches, "_WORTH_PRUNING", 0 if prune else np.inf):
        read = list(
            Reader(selection, condition, 1000, lambda rows, size: None).batches(
                [RowGroups(file, file.size) for file in files]
            )
        )
    kept = (pc.filter(batch.columns["id"], condition.matches(batch.columns, batch.rows)) for batch in read)
    return sorted(row for ids in kept for row in ids.to_pylist())


@settings(max_examples=600)
@given(CONDITION)
@example("f <> 1")
@example("NOT f < 5")
@example("r = 0.1")
@example("f IN (1e0, 0.1, NULL) OR i NOT BETWEEN m AND 5.5e0")
@example("i % i = 0 OR i / 0 > 1 OR f % 0 > 1")
@example("i > 5.5 OR i < -2.5 OR i = 1.0 OR 1.5 = i")
@example("i * 0.1 = 0.5")
@example("i > 1 IS FALSE")
@example("i = 1 IS NOT TRUE AND NOT f > 1 IS NULL")
@example("e = INTERVAL '1 day 02:00:00'")
@example("e < INTERVAL 1 HOUR")
@example("d = DATE '2024-01-31 23:00:00-05:00'")
@example("d = '2024-01-31 00:00:00' OR t = '2024-01-31T12:30:00Z' OR i = '5.0'")
@example("m < 0.1000000000000000000000000000000000001")
@example("(i > 1) = b OR b < true")
def test_the_rows_kept(data, text):
    source, database = data
    expected = [row for (row,) in database.execute(f"SELECT id FROM data WHERE {text} ORDER BY id").fetchall()]
    assert rows_kept(source, text, prune=False) == expected
    assert rows_kept(source, text, prune=True) == expected
