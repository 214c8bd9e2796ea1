"""Every short pattern keeps the rows that DuckDB keeps."""

from itertools import product

import duckdb
import pyarrow as pa
import pytest

from regpipe.where.sql import parse
from tests.data.support import count, line


def strings(alphabet, longest):
    return ["".join(letters) for length in range(longest + 1) for letters in product(alphabet, repeat=length)]


def assert_agrees(texts, conditions):
    table = pa.table({"s": [*texts, None]})
    with duckdb.connect() as database:
        database.execute("PRAGMA disable_optimizer")
        expected = database.from_arrow(table).select(", ".join(conditions)).to_arrow_table()
    for condition, wanted in zip(conditions, expected.columns, strict=True):
        found = parse(condition).matches({"s": table["s"].chunk(0)}, len(table))
        assert found.to_pylist() == wanted.to_pylist(), condition


@pytest.mark.parametrize("operator", ["NOT LIKE", "ILIKE"])
def test_wildcards_backslashes_and_newlines(operator):
    assert_agrees(strings("aA%\\\né", 3), [f"s {operator} '{pattern}'" for pattern in strings("a%_\\\n", 4)])


@pytest.mark.parametrize("operator", ["LIKE", "ILIKE"])
def test_what_a_regular_expression_would_take_as_its_own(operator):
    symbols = ".^$*+?()[]{}|-#&~ \t"
    shapes = ["{}", "{}%", "%{}", "%{}%", "a{}_", "%{}%b"]
    texts = [text for own in symbols for text in (own, f"a{own}b")] + ["", "b", "ab", "aab"]
    assert_agrees(texts, [f"s {operator} '{shape.format(symbol)}'" for shape in shapes for symbol in symbols])


def test_letters_with_unusual_cases():
    letters = "iIİıßẞsSſσςΣkK\u212aÉéǆǅǄᾀᾈ"
    assert_agrees(letters, [f"s ILIKE '{letter}{rest}'" for letter in letters for rest in ("", "%", "%%")])


@pytest.mark.parametrize("operator", ["NOT LIKE", "ILIKE"])
@pytest.mark.parametrize("escape", ["!", "\\"])
def test_an_escape_character(operator, escape):
    patterns = strings(["a", "%", "_", *(escape + escaped for escaped in ("%", "_", "a", escape))], 3)
    assert_agrees(strings(f"aA%_{escape}", 3), [f"s {operator} '{own}' ESCAPE '{escape}'" for own in patterns])


def test_a_windows_path():
    table = pa.table(line(1, 2, 3, 4, p=[r"C:\data\a", r"C:\other", r"C:data", r"D:\data"]))
    assert count(table, where=r"p NOT LIKE 'C:\data%'") == 3
