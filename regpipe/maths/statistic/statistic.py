"""An immutable summary of rows, with an empty value, `Statistic()`, and a pure merge."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from msgspec import Struct

from regpipe.maths.arrays import ROUNDOFF, is_safe_to_square
from regpipe.maths.columns.labels import Notes, grid_size
from regpipe.maths.columns.layout import Layout
from regpipe.maths.columns.rows import Rows
from regpipe.maths.statistic.grouped import GroupedSums, Grouping, accumulate, merge_grouped

# Links are sorted and deduplicated only past this many, and then each time that their number doubles.
_LOOSE_LINKS = 2**24


class Tally(Struct, frozen=True, eq=False):
    """Where the rows went, and facts about columns that sums do not keep."""

    filtered: int = 0
    dropped: int = 0
    weightless: int = 0
    dropped_by_column: dict[str, int] = {}
    ranges: dict[str, tuple[float, float]] = {}
    roundoff: dict[str, float] = {}  # of each column as it was stored, unless that is float64's
    converted: frozenset[str] = frozenset()  # the columns that may have been rounded on their way to float64
    least_weight: float = math.inf
    notes: Notes = {}
    dropped_by_group: tuple[GroupedSums, ...] = ()  # counts alone


NO_TALLY = Tally()


class Statistic(Struct, frozen=True, eq=False):
    tables: tuple[GroupedSums, ...] = ()
    log_weights: tuple[GroupedSums, ...] = ()  # Σ log w by group, for the likelihood
    links: tuple[GroupedSums, ...] = ()  # the combinations of absorbed levels; a key may repeat
    tally: Tally = NO_TALLY

    @property
    def n(self) -> int:
        return int(self.tables[0].count.sum()) if self.tables else 0

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables + self.links)

    @property
    def is_finite(self) -> bool:
        """A NaN, an infinity or a huge value in any column shows in the sums or their origin."""
        tables = (table for table in self.tables if table.grouping.columns)
        return all(is_safe_to_square(values) for table in tables for values in (table.sums, table.origin))

    def table(self, factors: Iterable[str]) -> GroupedSums:
        wanted = set(factors)
        return next(table for table in self.tables if set(table.grouping.factors) == wanted)


def gram_groupings(layout: Layout, centred: bool = True) -> tuple[Grouping, ...]:
    """The tables that hold every product of two design columns, and each column's sums by absorbed level."""
    plain = list(range(layout.plain))
    needs = [(layout.by, plain, plain)]
    blocks = [(block.factors, [] if block.column is None else [block.column]) for block in layout.categorical]
    for factors, own in blocks:
        needs.append((layout.by + factors, own, plain))
    for (factors, own), (others, theirs) in combinations(blocks, 2):
        needs.append((layout.by + factors + others, own + theirs, []))
    for effect in layout.absorbed:
        needs += _sum_needs(layout, (*layout.by, effect))
    return _groupings(needs, centred)


def sum_groupings(layout: Layout, keys: Iterable[tuple[str, ...]]) -> tuple[Grouping, ...]:
    """The tables that hold each design column's sums by each of `keys`."""
    return _groupings([need for key in keys for need in _sum_needs(layout, key)], centred=False)


type _Need = tuple[tuple[str, ...], list[int], list[int]]  # factors, leads, other columns


def _sum_needs(layout: Layout, key: tuple[str, ...]) -> list[_Need]:
    needs: list[_Need] = [(key, [], list(range(layout.plain)))]
    return needs + [(key + b.factors, [], [] if b.column is None else [b.column]) for b in layout.categorical]


def _groupings(needs: Iterable[_Need], centred: bool) -> tuple[Grouping, ...]:
    merged: dict[frozenset[str], _Need] = {}
    for factors, leads, others in needs:
        _, all_leads, all_others = merged.setdefault(frozenset(factors), (tuple(dict.fromkeys(factors)), [], []))
        all_leads += leads
        all_others += others
    return tuple(
        Grouping(factors, tuple(dict.fromkeys(leads + others)), len(set(leads)), centred)
        for factors, leads, others in merged.values()
    )


def summarise(layout: Layout, groupings: Iterable[Grouping], rows: Rows, tally: Tally = NO_TALLY) -> Statistic:
    if not rows.size:
        return Statistic(tally=tally)
    log_weights: tuple[GroupedSums, ...] = ()
    if rows.weights is not None:
        logs = rows.unweighted([np.log(rows.weights)])
        log_weights = (accumulate(Grouping(layout.by, (0,), leads=1), logs),)
    links = (_links(layout, rows),) if len(layout.absorbed) > 1 else ()
    return Statistic(tuple(accumulate(grouping, rows) for grouping in groupings), log_weights, links, tally)


def _links(layout: Layout, rows: Rows) -> GroupedSums:
    grouping = Grouping(tuple(dict.fromkeys(layout.by + layout.absorbed)))
    keys = rows.keys(grouping.factors)
    if grid_size(keys) <= rows.size:
        return accumulate(grouping, rows)
    weights = np.broadcast_to(1.0, rows.size) if rows.weights is None else rows.weights
    return GroupedSums(grouping, keys, np.broadcast_to(1, rows.size), np.empty((rows.size, 0)), weights[:, None, None])


def merge(states: Sequence[Statistic]) -> Statistic:
    if len(states) == 1:
        return states[0]
    links = tuple(table for state in states for table in state.links)
    if links and sum(map(len, links)) > max(_LOOSE_LINKS, 2 * max(map(len, links))):
        links = (merge_grouped(links),)
    return Statistic(
        _merge_tables([state.tables for state in states]),
        _merge_tables([state.log_weights for state in states]),
        links,
        _merge_tallies([state.tally for state in states]),
    )


def _merge_tables(parts: Sequence[tuple[GroupedSums, ...]]) -> tuple[GroupedSums, ...]:
    return tuple(same[0] if len(same) == 1 else merge_grouped(same) for same in zip(*filter(None, parts)))


def _merge_tallies(parts: Sequence[Tally]) -> Tally:
    dropped: Counter[str] = Counter()
    ranges: dict[str, tuple[float, float]] = {}
    for part in parts:
        dropped.update(part.dropped_by_column)
        for name, (low, high) in part.ranges.items():
            lowest, highest = ranges.get(name, (low, high))
            ranges[name] = (min(low, lowest), max(high, highest))
    units = [part.roundoff for part in parts if part.ranges]  # of the parts that have rows
    roundoff = {name: max(own.get(name, ROUNDOFF) for own in units) for name in sorted(set().union(*units))}
    return Tally(
        sum(part.filtered for part in parts),
        sum(part.dropped for part in parts),
        sum(part.weightless for part in parts),
        dict(dropped),
        ranges,
        roundoff,
        frozenset().union(*(part.converted for part in parts)),
        min((part.least_weight for part in parts), default=math.inf),
        {note: file for part in parts for note, file in part.notes.items()},
        _merge_tables([part.dropped_by_group for part in parts]),
    )
