"""LIKE and ILIKE. Arrow's `match_like` always takes a backslash as an escape, except on its own fast paths."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from regpipe.convert import to_arrow, to_scalar

# `\C` is any byte, so that `%` also spans text that is not UTF-8.
_WILDCARDS = {"%": r"\C*", "_": "(?s:.)"}
# Capitals that `upper` does not give back from their small letters, such as İ and the Kelvin sign.
_SECOND_CAPITALS = "\u0130\u03f4\u1e9e\u2126\u212a\u212b"


def like(text: pa.Array | pa.Scalar, pattern: str, escape: str, ignore_case: bool) -> pa.Array | pa.Scalar:
    """As in DuckDB, ignoring case means comparing in lower case."""
    pieces = _lower(_pieces(pattern, escape)) if ignore_case else _pieces(pattern, escape)
    match pieces:
        case [plain]:
            return pc.equal(pc.utf8_lower(text) if ignore_case else text, to_scalar(plain))
        case [plain, "%", ""]:
            kernel = pc.starts_with
        case ["", "%", plain]:
            kernel = pc.ends_with
        case ["", "%", plain, "%", ""]:
            kernel = pc.match_substring
        case _:
            spelt = _in_any_case if ignore_case else re.escape
            parts = (_WILDCARDS[piece] if index % 2 else spelt(piece) for index, piece in enumerate(pieces))
            return pc.match_substring_regex(text, f"^{''.join(parts)}$")
    return kernel(pc.utf8_lower(text) if ignore_case else text, plain)


def _lower(texts: list[str]) -> list[str]:
    """Letter by letter, which Python's own `lower` is not."""
    return pc.utf8_lower(to_arrow(texts)).to_pylist()


def _in_any_case(lower: str) -> str:
    """Quicker than lowering every row. A regular expression's own flag would take ſ for s, and miss İ."""
    classes = []
    for letter in lower:
        forms = [letter, pc.utf8_upper(to_scalar(letter)).as_py(), letter.title(), *_SECOND_CAPITALS]
        classes.append("".join(form for form, small in zip(forms, _lower(forms)) if small == letter))
    return "".join(f"[{re.escape(forms)}]" for forms in classes)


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
