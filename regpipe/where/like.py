"""LIKE and ILIKE. Arrow's `match_like` always takes a backslash as an escape, except on its own fast paths."""

import re

import pyarrow as pa
import pyarrow.compute as pc

# `\C` is any byte, so that `%` also spans text that is not UTF-8.
_WILDCARDS = {"%": r"\C*", "_": "(?s:.)"}


def like(text: pa.Array | pa.Scalar, pattern: str, escape: str, ignore_case: bool) -> pa.Array | pa.Scalar:
    pieces = _pieces(pattern, escape)
    if ignore_case:  # as DuckDB does; a regular expression would fold İ and ſ otherwise
        text = pc.utf8_lower(text)
        pieces = pc.utf8_lower(pa.array(pieces, pa.string())).to_pylist()
    match pieces:
        case [whole]:
            return pc.equal(text, whole)
        case [start, "%", ""]:
            return pc.starts_with(text, start)
        case ["", "%", end]:
            return pc.ends_with(text, end)
        case ["", "%", middle, "%", ""]:
            return pc.match_substring(text, middle)
    parts = (_WILDCARDS[piece] if index % 2 else re.escape(piece) for index, piece in enumerate(pieces))
    return pc.match_substring_regex(text, f"^{''.join(parts)}$")


def _pieces(pattern: str, escape: str) -> list[str]:
    """Plain text and wildcards in turn. The first and last are text, which may be empty."""
    if len(escape) > 1:
        raise ValueError("ESCAPE takes one character")
    pieces, characters = [""], iter(pattern)
    for character in characters:
        if character == escape:
            if (escaped := next(characters, None)) is None:
                raise ValueError("the pattern ends with its escape character")
            pieces[-1] += escaped
        elif character in _WILDCARDS:
            pieces += [character, ""]
        else:
            pieces[-1] += character
    return pieces
