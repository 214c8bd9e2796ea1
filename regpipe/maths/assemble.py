"""From a statistic's tables to dense matrices over a frame's columns.

An `origin` (groups × numeric columns) is what the sums are taken about.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.frame import Frame
from regpipe.maths.labels import Keys, locate
from regpipe.maths.layout import Block
from regpipe.maths.statistic import Cells, Statistic


def group_totals(frame: Frame, cells: Cells, values: Array) -> Array:
    return np.bincount(_groups(frame, cells), values, frame.group_count)


def central_origin(frame: Frame, statistic: Statistic) -> Array:
    """Each group's means, for the columns that may be centred, else zero."""
    origin = np.zeros((frame.group_count, frame.layout.columns))
    main = statistic.table(frame.layout.by)
    origin[_groups(frame, main)[:, None], main.grouping.columns] = main.means()
    for block, _ in frame.categorical:
        if block.column is not None:
            cells = statistic.table(frame.layout.by + block.factors)
            means = cells.means()[:, cells.grouping.columns.index(block.column)]
            weight = group_totals(frame, cells, cells.weight)
            origin[:, block.column] = group_totals(frame, cells, cells.weight * means) / np.where(weight, weight, 1)
    return origin * frame.centrable


def group_references(frame: Frame, statistic: Statistic) -> dict[str, Array]:
    """Each group's reference level: the model's, or else the first that the group has."""
    references = {}
    for block in frame.layout.categorical:
        cells = statistic.table(frame.layout.by + block.factors)
        for factor, key in zip(block.factors, cells.keys_of(block.factors)):
            codes, usual = key.codes_in(frame.levels[factor]), frame.references[factor]
            order = frame.order_of(factor)
            preferred = np.concatenate([[usual], order[order != usual], [usual]])
            first = np.full(frame.group_count, len(order))
            np.minimum.at(first, _groups(frame, cells), np.argsort(preferred[:-1])[codes])
            references[factor] = preferred[first]
    return references


def gram(frame: Frame, statistic: Statistic, origin: Array) -> Array:
    """Σ w·zzᵀ for each group, z being the frame's columns about the origin."""
    if statistic.tables and not frame.categorical and not frame.groups:
        return statistic.table(()).about(origin[:, : len(frame.plain)])[:, : frame.size, : frame.size]
    result = np.zeros((frame.group_count, frame.size, frame.size))
    if not statistic.tables:
        return result
    moved: dict[int, tuple[Array, Array]] = {}
    for other, lead in combinations_with_replacement(_slots(frame), 2):
        cells = statistic.table(frame.layout.by + _factors(lead) + _factors(other))
        if id(cells) not in moved:
            moved[id(cells)] = _about(frame, cells, origin)
        group, sums = moved[id(cells)]
        (rows, lead_entries), (columns, other_entries) = _place(frame, cells, lead), _place(frame, cells, other)
        kept = np.flatnonzero((rows[:, 0] >= 0) & (columns[:, 0] >= 0))
        values = sums[np.ix_(kept, lead_entries, other_entries)]
        at, rows, columns = group[kept, None, None], rows[kept, :, None], columns[kept, None, :]
        result[at, rows, columns] = values
        if lead is not other:
            result[at, columns, rows] = values
    return result


def totals(frame: Frame, statistic: Statistic, key: tuple[str, ...], origin: Array) -> tuple[Cells, Array]:
    """Σ w·z for each value of the factors in `key`, which include the groups'; and the table of those values."""
    own = statistic.table(key)
    result = np.zeros((len(own), frame.size))
    for slot in _slots(frame):
        cells = statistic.table(key + _factors(slot))
        at = np.arange(len(own)) if cells is own else locate(cells.keys_of(own.grouping.factors), own.keys)
        columns, entries = _place(frame, cells, slot)
        kept = np.flatnonzero(columns[:, 0] >= 0)
        result[at[kept, None], columns[kept]] = _about(frame, cells, origin)[1][:, 0][np.ix_(kept, entries)]
    return own, result


def groups_of(frame: Frame, keys: Keys, size: int) -> Array:
    return np.broadcast_to(frame.group_of(keys), size)


type _Slot = tuple[Block, slice] | None  # a categorical block, or the constant with all plain columns


def _slots(frame: Frame) -> Iterator[_Slot]:
    yield None
    yield from frame.categorical


def _factors(slot: _Slot) -> tuple[str, ...]:
    return slot[0].factors if slot else ()


def _groups(frame: Frame, cells: Cells) -> Array:
    return groups_of(frame, cells.keys_of(frame.layout.by), len(cells))


def _about(frame: Frame, cells: Cells, origin: Array) -> tuple[Array, Array]:
    group = _groups(frame, cells)
    own = origin[:, list(cells.grouping.columns)]
    return group, cells.about(own[group] if frame.groups else own)


def _place(frame: Frame, cells: Cells, slot: _Slot) -> tuple[Array, Array]:
    """For each cell, the positions of a slot's columns (-1 for none); and which entries of the sums they take."""
    entry = {column: index for index, column in enumerate((None, *cells.grouping.columns))}
    if slot is None:
        positions = np.append(0, frame.plain)
        entries = np.array([0, *(entry[column] for column in range(len(frame.plain)))])
        return np.broadcast_to(positions, (len(cells), len(positions))), entries
    block, span = slot
    offset = frame.offsets(block, cells.keys_of(block.factors))
    return np.where(offset < 0, -1, span.start + offset)[:, None], np.array([entry[block.column]])
