"""From a statistic's tables to dense matrices over a frame's columns.

An `origin` (groups × positions) is what the sums are taken about. That of x:g[a] is a value of x.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from regpipe.limits import require_memory
from regpipe.maths.arrays import Array, ratio
from regpipe.maths.columns.frame import CONSTANT, Frame
from regpipe.maths.columns.labels import Keys, locate
from regpipe.maths.columns.layout import Block
from regpipe.maths.statistic import GroupedSums, Statistic


def group_totals(frame: Frame, table: GroupedSums, values: Array) -> Array:
    return np.bincount(_groups(frame, table), values, frame.group_count)


@dataclass(frozen=True)
class Profile:
    """Each column over the rows of its own cell, which for a plain column are all. Each array is groups × positions."""

    weight: Array
    mean: Array
    squares: Array  # about the mean

    @property
    def norm(self) -> Array:
        return np.sqrt(self.squares + self.weight * self.mean**2)

    @property
    def typical_size(self) -> Array:
        return ratio(self.norm, np.sqrt(self.weight), 0)


def profile(frame: Frame, statistic: Statistic, numbers_only: bool = False) -> Profile:
    """With `numbers_only`, the dummies are left at zero."""
    weight, mean, squares = np.zeros((3, frame.group_count, frame.size))
    for slot in _slots(frame):
        if numbers_only and slot and slot.column is None:
            continue
        table = statistic.table(frame.layout.by + _factors(slot))
        positions, entries = _place(frame, table, slot)
        kept = np.flatnonzero(positions[:, 0] >= 0)
        at, own = (_groups(frame, table)[kept, None], positions[kept]), (kept[:, None], entries)
        weight[at] = table.weight[kept, None]
        mean[at] = np.column_stack([np.ones(len(table)), table.means()])[own]
        squares[at] = np.column_stack([np.zeros(len(table)), table.squares()])[own]
    return Profile(weight, mean, squares)


def group_references(frame: Frame, statistic: Statistic) -> dict[str, Array]:
    """Each group's reference level: the model's, or else the first that the group has."""
    references = {}
    for block in frame.layout.categorical:
        table = statistic.table(frame.layout.by + block.factors)
        for factor, key in zip(block.factors, table.keys_of(block.factors)):
            codes, usual = key.codes_in(frame.levels[factor]), frame.references[factor]
            order = frame.order_of(factor)
            preferred = np.concatenate([[usual], order[order != usual], [usual]])
            first = np.full(frame.group_count, len(order))
            np.minimum.at(first, _groups(frame, table), np.argsort(preferred[:-1])[codes])
            references[factor] = preferred[first]
    return references


def gram(frame: Frame, statistic: Statistic, origin: Array) -> Array:
    """Σ w·zzᵀ for each group, z being the frame's columns about the origin."""
    if statistic.tables and not frame.categorical and not frame.groups:
        return statistic.table(()).about(origin[:, frame.plain])[:, : frame.size, : frame.size]
    result = np.zeros((frame.group_count, frame.size, frame.size))
    if not statistic.tables:
        return result
    moved: dict[int, tuple[Array, Array]] = {}
    for other, lead in combinations_with_replacement(_slots(frame), 2):
        table = statistic.table(frame.layout.by + _factors(lead) + _factors(other))
        if id(table) not in moved:
            moved[id(table)] = _about(frame, table, origin)
        group, sums = moved[id(table)]
        (rows, lead_entries), (columns, other_entries) = _place(frame, table, lead), _place(frame, table, other)
        kept = np.flatnonzero((rows[:, 0] >= 0) & (columns[:, 0] >= 0))
        values = sums[np.ix_(kept, lead_entries, other_entries)]
        at, rows, columns = group[kept, None, None], rows[kept, :, None], columns[kept, None, :]
        result[at, rows, columns] = values
        if lead is not other:
            result[at, columns, rows] = values
    return result


def totals(frame: Frame, statistic: Statistic, key: tuple[str, ...], origin: Array) -> tuple[GroupedSums, Array]:
    """Σ w·z for each value of the factors in `key`, which include the groups'; and the table of those values."""
    own = statistic.table(key)
    require_memory(
        2 * 8 * len(own) * frame.size, f"Summing {frame.size:,} columns for {len(own):,} values of {' × '.join(key)}"
    )
    result = np.zeros((len(own), frame.size))
    for slot in _slots(frame):
        table = statistic.table(key + _factors(slot))
        at = np.arange(len(own)) if table is own else locate(table.keys_of(own.grouping.factors), own.keys)
        columns, entries = _place(frame, table, slot)
        kept = np.flatnonzero(columns[:, 0] >= 0)
        result[at[kept, None], columns[kept]] = _about(frame, table, origin)[1][:, 0][np.ix_(kept, entries)]
    return own, result


def groups_of(frame: Frame, keys: Keys, size: int) -> Array:
    return np.broadcast_to(frame.group_of(keys), size)


type _Slot = Block | None  # a categorical block, or the constant with all plain columns


def _slots(frame: Frame) -> Iterator[_Slot]:
    yield None
    yield from (block for block, _ in frame.categorical)


def _factors(slot: _Slot) -> tuple[str, ...]:
    return slot.factors if slot else ()


def _groups(frame: Frame, table: GroupedSums) -> Array:
    return groups_of(frame, table.keys_of(frame.layout.by), len(table))


def _about(frame: Frame, table: GroupedSums, origin: Array) -> tuple[Array, Array]:
    group = _groups(frame, table)
    if not table.grouping.columns:
        return group, table.sums
    columns = np.array(table.grouping.columns, int)
    own = origin[:, frame.plain[np.minimum(columns, len(frame.plain) - 1)]]
    multiplied = [block for block in frame.layout.categorical if block.column in table.grouping.columns]
    own = own[group] if frame.groups or multiplied else own
    for block in multiplied:
        position = frame.positions(block, table.keys_of(block.factors))
        own[:, columns == block.column] = origin[group, position][:, None]  # a cell without a column is never read
    return group, table.about(own)


def _place(frame: Frame, table: GroupedSums, slot: _Slot) -> tuple[Array, Array]:
    """For each cell, the positions of a slot's columns (-1 for none); and which entries of the sums they take."""
    entry = {column: index for index, column in enumerate((None, *table.grouping.columns))}
    if slot is None:
        positions = np.append(CONSTANT, frame.plain)
        entries = np.array([0, *(entry[column] for column in range(len(frame.plain)))])
        return np.broadcast_to(positions, (len(table), len(positions))), entries
    return frame.positions(slot, table.keys_of(slot.factors))[:, None], np.array([entry[slot.column]])
