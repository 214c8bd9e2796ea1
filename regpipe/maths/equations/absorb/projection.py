"""Every column's projection on the effects: α with (DᵀWD)α = DᵀWz, and the sums of what is left."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.limits import require_memory
from regpipe.maths.arrays import Array, diagonal, per_level, ratio
from regpipe.maths.columns.frame import CONSTANT
from regpipe.maths.equations import assemble
from regpipe.maths.equations.absorb.panel import Panel
from regpipe.maths.equations.absorb.rank import rank_of
from regpipe.maths.equations.absorb.solver import solve
from regpipe.maths.equations.coordinates import Coordinates, Moments
from regpipe.maths.statistic import Statistic

_WORKING_COPIES = 10


@dataclass(frozen=True, eq=False)
class Absorbed:
    coordinates: Coordinates
    all_rows: Panel
    panel: Panel  # without the singletons
    singletons: Array  # their links
    effects: Array  # levels × wide columns
    taken: Array  # the effects that centring or the preconditioner had already taken out of each column

    @cached_property
    def rank(self) -> Array:
        return rank_of(self.panel, range(len(self.panel.tables)))

    @property
    def singleton_groups(self) -> Array:
        return self.all_rows.group[self.all_rows.links[0][self.singletons]]

    @property
    def singleton_weights(self) -> Array:
        return self.all_rows.link_weight[self.singletons]

    def effects_in(self, combinations: Array) -> Array:
        """For combinations of Z, the effects in X·z_in_x·combinations: levels × combinations."""
        of_z = self.coordinates.wide_positions
        return per_level(self.effects[:, of_z] + self.taken[:, of_z], self.panel.group, combinations)

    def moments(self, total: Array, within: Array) -> Moments:
        """Of the user's columns without the singletons. `total` and `within` are Gram matrices of those, centred.

        They are put together from the effects and the rest, since subtracting a singleton could cancel everything.
        """
        unrefined, panel, first = self.coordinates.unrefined, self.panel, self.panel.spans[0]
        if not len(self.singletons) and not unrefined.centring.within_effects:
            return unrefined.moments(total)
        effects = (self.effects + self.taken)[:, : unrefined.frame.size]
        weight = panel.by_group(panel.weight, first)
        mean = ratio(panel.cross(panel.weight[:, None], effects)[:, 0], weight[:, None], 0)
        effects[first] -= mean[panel.group[first]]
        covariance = ratio(within + panel.cross(effects, panel.times(effects)), weight[:, None, None], 0)
        mean[:, CONSTANT] = 1
        return Moments(weight, (mean[:, None] @ unrefined.x_in_z)[:, 0], unrefined.as_users(covariance))


def project(coordinates: Coordinates, statistic: Statistic, gram: Array) -> tuple[Absorbed, Array, Array]:
    """Over the wide columns: the effects, the Gram matrix of what they leave, and the squares that went into that."""
    frame = coordinates.wide
    panel = Panel.of(frame, statistic)
    levels = len(panel.group)
    require_memory(
        8 * _WORKING_COPIES * levels * frame.size, f"Absorbing {levels:,} levels from {frame.size:,} columns"
    )
    totals = np.concatenate(
        [assemble.totals(frame, statistic, cells.grouping.factors, coordinates.origin)[1] for cells in panel.tables]
    )
    columns = frame.used  # all but the constant, which the effects span
    norms = np.sqrt(diagonal(gram))[panel.group, columns]
    scaled = solve(panel, ratio(totals[:, columns], norms, 0))
    effects, unsolved = (np.pad(own * norms, ((0, 0), (columns.start, 0))) for own in scaled)
    # In this form the error is of second order in that of the effects.
    within = gram - panel.cross(totals, effects) - panel.cross(effects, unsolved)
    within[:, CONSTANT] = within[:, :, CONSTANT] = 0
    squares = np.maximum(diagonal(gram), panel.cross(panel.weight[:, None], effects**2)[:, 0])
    absorbed = Absorbed(coordinates, panel, *panel.without_singletons(), effects, _taken(coordinates, panel))
    return absorbed, (within + within.mT) / 2, squares


def _taken(coordinates: Coordinates, panel: Panel) -> Array:
    frame = coordinates.frame
    taken = np.zeros((len(panel.group), coordinates.wide.size))
    for block, _, effect in coordinates.centring.within_effects:
        position = frame.positions(block, panel.tables[effect].keys_of(block.factors))
        level = panel.spans[effect].start + np.flatnonzero(position >= 0)
        taken[level, position[position >= 0]] = coordinates.origin[panel.group[level], position[position >= 0]]
    if coordinates.preconditioner:
        lookups = zip(coordinates.preconditioner.residuals.effects, panel.tables)
        taken[:, frame.size :] = -np.concatenate([lookup.at(cells.keys) for lookup, cells in lookups])
    return taken
