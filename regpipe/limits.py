"""The limits that docs/limits.md states. Each is checked before anything large is allocated."""

import re

from regpipe.errors import LimitError

MAX_TERMS = 10_000
MAX_FORMULA_LENGTH = 400_000
MAX_CONDITION_LENGTH = 100_000
MAX_NESTING = 32
MAX_INTERACTED_CATEGORIES = 8
MAX_INTERACTED_FACTORS = 32

_ALWAYS_FITS = 2**28


def require_memory(size: float, what: str) -> None:
    """Refuse a step that needs more bytes than this machine, or its container, has."""
    if size <= _ALWAYS_FITS:
        return
    from distributed.system import MEMORY_LIMIT

    if size > MEMORY_LIMIT:
        raise LimitError(
            f"{what} would need about {size / 1e9:,.0f} GB of memory; this machine has {MEMORY_LIMIT / 1e9:,.0f} GB. "
            "Use fewer terms, groups or levels, or split the job with `where`."
        )


def require_flat(text: str, what: str) -> None:
    """Refuse parentheses so deep that a parser would overflow its stack. Those in quotes do not count."""
    depth = 0
    for character in re.findall(r"""[()]|'[^']*'|"[^"]*"|`[^`]*`""", text):
        depth += (character == "(") - (character == ")")
        if depth > MAX_NESTING:
            raise LimitError(f"The {what} nests parentheses more than {MAX_NESTING} deep. Simplify it.")
