"""Statistics of each type, from two writers, never rule out a row group that has a match."""

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from regpipe.where.pruning import groups_that_may_match
from regpipe.where.sql import parse

GROUP = 2048

# Each column rises with `i`, which is negative in the first of three row groups. The constant lies in the second.
COLUMNS = [
    ("i::SMALLINT", "7"),
    ("(i + 2147483648)::UINTEGER", "2147483655"),
    ("(i + 9223372036854775808)::UBIGINT", "9223372036854775815"),
    ("(i / 4)::DECIMAL(7, 2)", "1.75"),
    ("(i / 4)::DECIMAL(15, 2)", "1.75"),
    ("(i / 4)::DECIMAL(38, 10)", "1.75"),
    ("chr((i + 3000)::INT)", "'\u0bbf'"),
    ("encode(chr((i + 3000)::INT))", "'\u0bbf'"),
    ("DATE '1970-01-01' + i::INT", "'1970-01-08'"),
    ("TIME '12:00:00' + to_seconds(i)", "'12:00:07'"),
    ("make_timestamp(i * 1000000)::TIMESTAMP_S", "'1970-01-01 00:00:07'"),
    ("make_timestamp(i * 1000000)::TIMESTAMP_NS", "'1970-01-01 00:00:07'"),
    ("to_timestamp(i)", "'1970-01-01 01:00:07+01:00'"),
]


@pytest.mark.parametrize("writer", ["duckdb", "arrow"])
@pytest.mark.parametrize(("value", "constant"), COLUMNS)
def test_only_the_groups_with_a_match_are_kept(tmp_path, writer, value, constant):
    path = tmp_path / "a.parquet"
    with duckdb.connect(config={"threads": 1}) as database:
        rows = database.sql(f"SELECT {value} AS v FROM range(-{GROUP}, {2 * GROUP}) AS numbers(i)")
        if writer == "duckdb":
            rows.write_parquet(str(path), row_group_size=GROUP)
        else:
            pq.write_table(pa.table(rows), path, row_group_size=GROUP)
    file = pq.ParquetFile(path)
    for operator, expected in {"<": [0, 1], "=": [1], ">=": [1, 2]}.items():
        condition = parse(f"v {operator} {constant}")
        assert groups_that_may_match(condition, file.metadata, range(3), {"v": 0}) == expected
        found = [condition.matches({"v": file.read_row_group(group)["v"].chunk(0)}, GROUP) for group in range(3)]
        assert [group for group in range(3) if pc.any(found[group]).as_py()] == expected
