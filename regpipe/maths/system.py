"""The normal equations of every group, factorised: what each estimator, error and regret starts from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regpipe.limits import require_memory
from regpipe.maths import assemble
from regpipe.maths.absorb import Panel, Singletons
from regpipe.maths.arrays import ROUNDOFF, Array, diagonal, products_by_group, quadratic, ratio
from regpipe.maths.basis import Basis
from regpipe.maths.coordinates import Coordinates, Moments
from regpipe.maths.frame import Frame
from regpipe.maths.linear import Linear, Lookup
from regpipe.maths.orthogonalise import SUM_NOISE, Orthogonal, Tolerance, orthogonalise
from regpipe.maths.statistic import Statistic

# A term is aliased when the earlier ones leave less than this share of its centred norm.
ALIAS_TOLERANCE = 1e-10
# A residual with less than this share of the squares that went into it has lost five digits to cancellation.
_WELL_CONDITIONED = 1e-5
# With few rows to spare, one of many groups is nearly collinear by chance. That is no reason to scan again.
_SPARE_ROWS = 5
_WORKING_COPIES = 14


@dataclass(frozen=True)
class Absorbed:
    panel: Panel
    effects: Array  # levels × columns: the effects in each column of Z
    removed: Array  # the effects that the basis had already added to it
    singletons: Singletons

    def levels(self) -> list[Array]:
        """For each effect, how many levels each group has."""
        panel = self.panel
        return [
            np.bincount(panel.group[span], counts > 0, panel.frame.group_count)
            for span, counts in zip(panel.spans, self.singletons.remaining)
        ]


@dataclass(frozen=True)
class System:
    coordinates: Coordinates
    gram: Array  # of Z, within the absorbed effects if there are any
    moments: Moments  # of X, over the rows that count
    n: Array
    log_weights: Array
    references: dict[str, Array]  # by group; where it is not the model's, that level's terms are aliased
    factorisation: Orthogonal  # over the terms and the responses
    absorbed: Absorbed | None

    @property
    def frame(self) -> Frame:
        return self.coordinates.frame

    @property
    def terms(self) -> int:
        return self.frame.term_count

    @property
    def aliased(self) -> Array:
        return self.factorisation.aliased[:, : self.terms]

    @property
    def slopes(self) -> Array:
        """How many terms each group keeps."""
        return (~self.aliased).sum(axis=1)

    @property
    def rank(self) -> Array:
        if not self.absorbed:
            return self.slopes
        levels = np.array(self.absorbed.levels(), int)
        return self.slopes + (self.n > 0) * (1 + (levels - 1).sum(axis=0))

    @property
    def rss(self) -> Array:
        return self.factorisation.squares[:, self.terms :]

    @cached_property
    def normalisers(self) -> Array:
        """What scales each term's residual to unit length, or zero where it is aliased."""
        return ratio(~self.aliased, np.sqrt(self.factorisation.squares[:, : self.terms]), 0)

    @cached_property
    def root(self) -> Array:
        """R with RRᵀ = (XᵀWX)⁻¹ over the kept terms."""
        return (self.factorisation.in_terms[:, : self.terms, : self.terms] * self.normalisers[:, :, None]).mT

    def by_position(self, values: Array) -> Array:
        """Pad values that start at the first term, along their second axis, to all of the frame's positions."""
        start = self.frame.terms.start
        return np.pad(values, ((0, 0), (start, self.frame.size - start - values.shape[1]), (0, 0)))

    def least_squares(self) -> Array:
        """The coefficients by position: groups × columns × responses."""
        return self.by_position(0.0 - self.factorisation.in_terms[:, self.terms :, : self.terms].mT)

    def excess_rss(self, coefficients: Array) -> Array:
        """How much larger the residual sum of squares is with these coefficients than with those of least squares."""
        used = slice(self.frame.terms.start, None)
        difference = self.coordinates.inverse @ (coefficients - self.least_squares())
        return quadratic(self.gram[:, used, used], difference[:, used])

    def within(self) -> Moments:
        """The moments that the slopes are fitted to."""
        if not self.absorbed:
            return self.moments
        gram = self.gram.copy()
        gram[:, 0] = gram[:, :, 0] = 0
        covariance = self.coordinates.as_users(ratio(gram, self.moments.weight[:, None, None], 0))
        return Moments(self.moments.weight, np.zeros_like(self.moments.mean), covariance)

    def is_accurate(self) -> bool:
        """Whether every plain column's residual either stands clear of rounding in the sums, or is truly nothing."""
        found, plain = self.factorisation, self.frame.plain - self.frame.terms.start
        cancelled = found.squares * SUM_NOISE < found.noise * _WELL_CONDITIONED
        doubtful = (cancelled & (np.maximum(found.squares, found.noise) > found.floor))[:, plain]
        if self.frame.groups:
            doubtful &= (self.n - self.rank >= _SPARE_ROWS)[:, None]
        return not doubtful.any()

    def better_basis(self) -> Basis:
        frame, plain = self.frame, self.frame.plain - self.frame.terms.start
        inner, residuals = (
            self.by_position(own[:, plain].mT) for own in (self.factorisation.in_basis, self.factorisation.in_terms)
        )
        shift = self.coordinates.origin.copy()
        shift[:, : len(plain)] = self.moments.mean[:, frame.plain] * frame.centrable[: len(plain)]
        effects: tuple[Lookup, ...] = ()
        if self.absorbed:
            residuals[:, :1] = self.coordinates.matrix[:, :1] @ inner
            effects = self.absorbed.panel.lookups(-self.effects_in(inner))
        residuals += frame.shifts(shift) @ residuals
        return Basis(shift, Linear(frame, residuals, effects))

    def effects_in(self, combinations: Array) -> Array:
        """The effects in combinations of Z, as if the basis had removed none: levels × combinations."""
        assert self.absorbed
        return per_level(self.absorbed.effects - self.absorbed.removed, self.absorbed.panel.group, combinations)


def per_level(values: Array, group: Array, matrices: Array) -> Array:
    """Each level's row of values times its group's matrix."""
    if len(matrices) == 1:
        return values @ matrices[0]
    return sum((column[:, None] * matrices[group, j] for j, column in enumerate(values.T)), np.zeros(1))


def build_system(
    frame: Frame, statistic: Statistic, basis: Basis | None = None, roundoff: Array | None = None
) -> System:
    """`roundoff` is the relative rounding error of each numeric column as it was stored."""
    what = f"Solving for {frame.size:,} columns" + (f" in each of {frame.group_count:,} groups" if frame.groups else "")
    require_memory(8 * _WORKING_COPIES * frame.group_count * frame.size**2, what)
    coordinates = Coordinates(frame, assemble.central_origin(frame, statistic), basis)
    total = gram = whole = assemble.gram(frame, statistic, coordinates.origin)
    main = statistic.table(frame.layout.by)
    n = assemble.group_totals(frame, main, main.count).astype(np.int64)
    log_weights = np.zeros(frame.group_count)
    for logs in statistic.log_weights:
        log_weights += assemble.group_totals(frame, logs, logs.count * logs.means()[:, 0])
    absorbed = None
    if frame.layout.absorbed:
        absorbed, gram, whole = _absorb(coordinates, statistic, total)
        n -= np.bincount(absorbed.singletons.group, minlength=len(n))
        log_weights -= np.bincount(absorbed.singletons.group, np.log(absorbed.singletons.weight), len(n))
    moments = coordinates.moments(whole)
    used = slice(frame.terms.start, None)
    tolerance, references = _tolerance(frame, moments, roundoff), assemble.group_references(frame, statistic)
    for block, span in frame.categorical:
        for factor, full, labels in zip(block.factors, block.full, frame.cells(block)):
            tolerance.negligible[:, span][(references[factor][:, None] == labels.codes) & (not full)] = np.inf
    found = orthogonalise(
        gram[:, used, used],
        frame.term_count,
        coordinates.matrix[:, used, used],
        replace(tolerance, negligible=tolerance.negligible[:, used], rounding=tolerance.rounding[:, used]),
        diagonal(total)[:, used],
    )
    return System(coordinates, gram, moments, n, log_weights, references, found, absorbed)


def _absorb(coordinates: Coordinates, statistic: Statistic, total: Array) -> tuple[Absorbed, Array, Array]:
    """The effects; the Gram matrix within them; and the whole one, with no singletons and no effects removed."""
    frame = coordinates.frame
    panel = Panel(frame, statistic, coordinates.origin)
    effects, within = panel.project(total)
    removed, whole, totals = np.zeros_like(effects), total, panel.totals
    if coordinates.basis:
        lookups = zip(coordinates.basis.residuals.effects, panel.tables)
        removed[:, frame.plain] = np.concatenate([lookup.at(cells.keys) for lookup, cells in lookups])
        totals = panel.totals - panel.times(removed)
        whole = total - panel.cross(panel.totals, removed) - panel.cross(removed, totals)
    lone = panel.singletons(totals)
    whole = whole - products_by_group(lone.totals, lone.totals / lone.weight[:, None], lone.group, frame.group_count)
    return Absorbed(panel, effects, removed, lone), within, whole


def _tolerance(frame: Frame, moments: Moments, roundoff: Array | None) -> Tolerance:
    weight = np.maximum(moments.weight[:, None], 0)
    units = np.append(np.full(frame.layout.columns, ROUNDOFF) if roundoff is None else roundoff, 0)[frame.column_at]
    negligible = ALIAS_TOLERANCE**2 * weight * moments.variance
    rounding = units * np.sqrt(weight * (moments.variance + moments.mean**2))
    negligible[:, frame.responses] = 0
    return Tolerance(negligible, rounding)
