"""Which new rows a least-squares fit can say nothing about.

Each aliased term gives a combination of the columns that is zero in every fitted row, and so does each part of a panel
that no row links to the rest. In a row where one is not zero, the prediction would depend on which term was dropped.
Two random mixtures of them all tell such a row as well as they would one by one.
"""

import numpy as np

from regpipe.maths.arrays import ROUNDOFF, Array, ratio
from regpipe.maths.columns.frame import CONSTANT, Frame
from regpipe.maths.columns.linear import Linear
from regpipe.maths.equations.absorb.projection import Absorbed
from regpipe.maths.equations.absorb.rank import connected_parts
from regpipe.maths.equations.absorb.solver import solve
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.equations.orthogonalise import orthogonalise

_MIXTURES = 2
# How far from zero a combination may be in a new row: as a multiple of a fitted row's rounding; ...
_ROUNDINGS = 1000
_SPREAD = 1e-10  # as a share of its columns' spread;
_NOISE = 0.01  # as a share of the noise in the sums that it was found from;
_LEAST = 1e-150  # and for a column of zeros
_PART_GAP = 1e-5  # between unconnected levels, whose random effects are of size one


def undetermined(equations: NormalEquations) -> Linear:
    """A function that exceeds one in size, in some output, just in the rows that the fit cannot determine."""
    frame, found, terms = equations.frame, equations.factorisation, equations.term_rows
    explained = equations.aliased & np.isfinite(found.floor[:, terms])  # a group's own reference level is not
    free = _free_effects(equations.absorbed) if equations.absorbed else None
    if not explained.any() and free is None:
        return _nothing(frame)
    spread = np.abs(found.in_x[:, terms]) @ np.sqrt(equations.profile.squares[:, equations.frame.used, None])
    rows = np.sqrt(equations.n)[:, None]
    rounding = np.maximum(np.sqrt(np.where(explained, found.floor[:, terms], 0)), ROUNDOFF * equations.sizes[:, terms])
    slack = np.maximum(_ROUNDINGS, rows) * rounding
    slack += _SPREAD * spread[:, :, 0] + _NOISE * rows * np.sqrt(found.noise[:, terms])
    mixtures = _mixtures(explained, ratio(slack, np.sqrt(equations.profile.weight[:, CONSTANT, None]), 0))
    coefficients = equations.padded(found.in_x[:, terms].mT @ mixtures)
    if not equations.absorbed:
        return Linear(frame, coefficients)
    in_z = equations.padded(found.in_z[:, terms].mT @ mixtures)
    coefficients[:, CONSTANT] = equations.coordinates.constant_in(in_z)
    effects = (0 if free is None else free) - equations.absorbed.effects_in(in_z)
    return Linear(frame, coefficients, equations.absorbed.panel.lookups(effects))


def undetermined_by_moments(frame: Frame, second_moment: Array, aliased: Array) -> Linear:
    """The same from Σxxᵀ/n alone, which has fewer digits, for the terms that are known to be `aliased`."""
    if not aliased.any():
        return _nothing(frame)
    found = orthogonalise(second_moment[:, frame.terms, frame.terms], frame.term_count)
    agreed = found.aliased & (aliased | ~found.aliased).all(axis=1, keepdims=True)  # offsets can alias others here
    coefficients = np.zeros((frame.group_count, frame.size, _MIXTURES))
    coefficients[:, frame.terms] = found.in_z.mT @ _mixtures(aliased & agreed, np.sqrt(found.noise))
    return Linear(frame, coefficients)


def _nothing(frame: Frame) -> Linear:
    return Linear(frame, np.zeros((frame.group_count, frame.size, 0)))


def _mixtures(explained: Array, slack: Array) -> Array:
    """Groups × terms × mixtures, such that combinations within their `slack` mix to less than one."""
    random = np.random.default_rng(0)
    size = (explained.shape[1], _MIXTURES)
    shares = random.uniform(0.5, 1, size) * random.choice([-1, 1], size)
    room = np.maximum(slack, _LEAST) * np.sqrt(explained.sum(axis=1, keepdims=True))
    return ratio(explained, room, 0)[:, :, None] * shares


def _free_effects(absorbed: Absorbed) -> Array | None:
    """Random effects that add up to zero in every fitted row, if more than a constant can move between them."""
    panel, effects = absorbed.all_rows, len(absorbed.panel.tables)
    levels = absorbed.panel.by_group(absorbed.panel.count > 0)
    if effects < 3 and (levels - absorbed.rank < effects).all():
        return None
    random = np.random.default_rng(0).normal(size=(len(panel.group), _MIXTURES))
    if effects == 2:
        first, second = connected_parts(absorbed.panel, 0, 1)
        return np.concatenate([random[first], -random[second]]) / _PART_GAP
    norm = np.sqrt(panel.by_group(panel.weight))[panel.group, None]
    return (random - norm * solve(panel, panel.times(random) / norm)[0]) / _PART_GAP
