"""Where to draw estimates whose scales have nothing in common. A place is a percentage, with zero at 50."""

import math
from collections.abc import Mapping
from itertools import groupby

from regpipe.report.rows import Row

_ENDS = ("conf_low", "estimate", "conf_high")
_DECADES = 6


def placed(terms: list[Row], variable_of: Mapping[str, str]) -> list[Row]:
    """Adds `places` (low end, estimate, high end), `first` where a variable starts, and `holds_zero`."""
    variables = [list(levels) for _, levels in groupby(terms, lambda term: variable_of.get(term["term"], term["term"]))]
    if has_intervals(terms):
        places = [place for levels in variables for place in _on_own_scale(levels)]
    else:
        places = _on_log_scale(terms)
    starts = [term is levels[0] for levels in variables for term in levels]
    return [
        term | {"places": own, "first": first, "holds_zero": _holds_zero(term)}
        for term, own, first in zip(terms, places, starts)
    ]


def has_intervals(terms: list[Row]) -> bool:
    return any(term["conf_low"] is not None for term in terms)


def _holds_zero(term: Row) -> bool:
    return term["estimate"] == 0 if term["conf_low"] is None else term["conf_low"] <= 0 <= term["conf_high"]


def _on_own_scale(levels: list[Row]) -> list[list[float]]:
    """The levels of one category share a unit, so they can be compared."""
    ends = [[level[end] for end in _ENDS if level[end] is not None] for level in levels]
    reach = max((abs(value) for own in ends for value in own), default=0) or 1
    return [[_place(value / reach) for value in own] for own in ends]


def _on_log_scale(terms: list[Row]) -> list[list[float]]:
    """Without intervals a scale of its own would show only a term's sign."""
    sizes = [abs(term["estimate"]) for term in terms if term["estimate"]] or [1]
    unit = max(min(sizes), max(sizes) / 10**_DECADES)
    reach = math.asinh(max(sizes) / unit)
    return [[] if (value := term["estimate"]) is None else [_place(math.asinh(value / unit) / reach)] for term in terms]


def _place(share: float) -> float:
    return round(50 + 50 * share, 1)
