"""The normal equations XᵀWX·β = XᵀWy of every group, factorised: what each estimator, error and regret starts from.

X is the user's columns, and Z the better-conditioned ones that they are solved in (see `coordinates`). The first axis
of every array runs over the groups of `by`; without it there is one.
"""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.limits import require_memory
from regpipe.maths.arrays import NO_ROUNDOFF, ROUNDOFF, Array, diagonal, outer, quadratic, ratio
from regpipe.maths.columns.frame import Frame
from regpipe.maths.equations import assemble
from regpipe.maths.equations.absorb.projection import Absorbed, project
from regpipe.maths.equations.assemble import Profile
from regpipe.maths.equations.centring import Centring
from regpipe.maths.equations.coordinates import Coordinates, Moments, wide_frame
from regpipe.maths.equations.orthogonalise import SUM_NOISE, Factorisation, Tolerance, orthogonalise
from regpipe.maths.equations.precision import EARLIER_ROUNDINGS, Precision
from regpipe.maths.equations.preconditioner import Preconditioner
from regpipe.maths.statistic import Statistic

_WORKING_COPIES = 14


@dataclass(frozen=True)
class NormalEquations:
    coordinates: Coordinates
    profile: Profile  # of the wide columns
    precision: Precision
    gram_x: Array  # the Gram matrix of X, centred
    gram_wide: Array  # that of the wide columns, within the absorbed effects if there are any
    scale: Array  # for each column of Z, the squares that went into `gram_wide`
    n: Array  # rows, without singletons
    log_weights: Array  # Σ log w
    references: dict[str, Array]  # by group; where it is not the model's, that level's terms are aliased
    factorisation: Factorisation  # over the terms and the responses
    absorbed: Absorbed | None

    @property
    def frame(self) -> Frame:
        return self.coordinates.frame

    @property
    def term_rows(self) -> slice:
        """Of the factorisation, which has a row and a column for each of the frame's `used` positions."""
        return slice(0, self.frame.term_count)

    @property
    def slope_rows(self) -> slice:
        return slice(int(self.frame.layout.intercept), self.frame.term_count)

    @property
    def response_rows(self) -> slice:
        return slice(self.frame.term_count, None)

    @property
    def aliased(self) -> Array:
        return self.factorisation.aliased[:, self.term_rows]

    @property
    def kept_terms(self) -> Array:
        return (~self.aliased).sum(axis=1)

    @property
    def rank(self) -> Array:
        return self.kept_terms + (self.absorbed.rank if self.absorbed else 0)

    @cached_property
    def sizes(self) -> Array:
        """Σ|βᵢ|‖xᵢ‖ for each residual Σβᵢxᵢ, which its rounding errors are shares of."""
        return (np.abs(self.factorisation.in_x) @ self.profile.norm[:, self.frame.used, None])[:, :, 0]

    @property
    def nothing(self) -> Array:
        """For each response, a residual sum of squares too small to tell from zero."""
        return (NO_ROUNDOFF * self.sizes[:, self.response_rows]) ** 2

    @cached_property
    def rss(self) -> Array:
        squares = self.factorisation.squares[:, self.response_rows]
        return squares * (squares > self.nothing) * (self.n > self.rank)[:, None]

    @property
    def freedom(self) -> Array:
        return self.n - self.rank

    @property
    def variance(self) -> Array:
        """σ̂² = RSS/(n - rank): groups × responses."""
        return ratio(self.rss, self.freedom[:, None])

    def is_only_rounding(self, squares: Array) -> Array:
        """Whether a sum of squares for each response is within that response's own rounding."""
        return squares <= ((1 + EARLIER_ROUNDINGS) * ROUNDOFF * self.profile.norm[:, self.frame.responses]) ** 2

    @cached_property
    def normalisers(self) -> Array:
        """What scales each term's residual to unit length, or zero where it is aliased."""
        return ratio(~self.aliased, np.sqrt(self.factorisation.squares[:, self.term_rows]), 0)

    @cached_property
    def root(self) -> Array:
        """R with RRᵀ = (XᵀWX)⁻¹ over the kept terms: groups × terms × terms. The columns of X·R are orthonormal."""
        return (self.factorisation.in_x[:, self.term_rows, self.term_rows] * self.normalisers[:, :, None]).mT

    @property
    def orthonormal(self) -> Array:
        """Q with Z·Qᵀ = X·R, the terms made orthonormal: groups × terms × terms."""
        return self.factorisation.in_z[:, self.term_rows, self.term_rows] * self.normalisers[:, :, None]

    def padded(self, values: Array) -> Array:
        """Pad values that start at the first term, along their second axis, to all of the frame's positions."""
        start = self.frame.terms.start
        return np.pad(values, ((0, 0), (start, self.frame.size - start - values.shape[1]), (0, 0)))

    def least_squares(self) -> Array:
        """β̂: groups × positions × responses. Each response's residual y - Xβ̂ is a row of the factorisation."""
        negated = self.factorisation.in_x[:, self.response_rows, self.term_rows].mT
        return self.padded(0.0 - negated)  # a plain minus would make -0.0 of an aliased term

    def residual(self, coefficients: Array | None = None) -> Array:
        """y - Xβ as combinations of Z, by position. The coefficients default to those of least squares."""
        residual = self.padded(self.factorisation.in_z[:, self.response_rows].mT)
        return residual if coefficients is None else residual - self._departure(coefficients)

    def excess_rss(self, coefficients: Array) -> Array:
        """How much larger the residual sum of squares is with these coefficients than with those of least squares.

        The distance between the two gives it best, unless least squares rests on the last digits of its terms.
        """
        size, residual = self.frame.size, self.coordinates.unrefined.residual(coefficients)
        direct = quadratic(self.gram_wide[:, :size, :size], residual) - self.rss
        distance = quadratic(self.coordinates.narrowed(self.gram_wide), self._departure(coefficients))
        noise = SUM_NOISE * (diagonal(self.gram_x)[:, None] @ residual**2)[:, 0]
        return np.where(np.abs(distance - direct) <= noise, distance, direct)

    def _departure(self, coefficients: Array) -> Array:
        departure = self.coordinates.x_in_z @ (coefficients - self.least_squares())
        return self.padded(departure[:, self.frame.used])

    def loadings(self, positions: slice) -> Array:
        """The products of the orthonormal terms with some centred columns of X: groups × terms × those."""
        return self.orthonormal @ self.gram_wide[:, self.coordinates.wide_positions[self.frame.terms], positions]

    @cached_property
    def moments(self) -> Moments:
        """Of X, over the rows that count."""
        if self.absorbed:
            return self.absorbed.moments(self.gram_x, self._within)
        return self.coordinates.unrefined.moments(self.gram_x)

    def within(self) -> Moments:
        """The moments that the slopes are fitted to."""
        if not self.absorbed:
            return self.moments
        weight = self.moments.weight
        covariance = self.coordinates.unrefined.as_users(ratio(self._within, weight[:, None, None], 0))
        return Moments(weight, np.zeros_like(self.moments.mean), covariance)

    @cached_property
    def _within(self) -> Array:
        """Rebuilt from the factorisation, since large effects cancel X's own products."""
        found, gram = self.factorisation, self.coordinates.narrowed(self.gram_wide)[:, self.frame.used, self.frame.used]
        spanned = self.loadings(slice(self.frame.size))
        unspanned = np.pad(self.aliased, ((0, 0), (0, self.frame.layout.responses)), constant_values=True)
        rest = found.in_z * (unspanned & (found.squares > found.noise))[:, :, None]
        overlap = self.orthonormal @ gram[:, self.term_rows] @ rest.mT  # with the terms after an aliased one
        within = spanned.mT @ spanned
        within[:, self.frame.used, self.frame.used] += rest @ gram @ rest.mT - overlap.mT @ overlap
        explained = diagonal(within) <= SUM_NOISE**2 * diagonal(self.gram_x)
        explained[:, self.frame.used] &= found.aliased
        return within * outer(~explained, ~explained)


def normal_equations(
    frame: Frame,
    statistic: Statistic,
    preconditioner: Preconditioner | None = None,
    precision: Precision | None = None,
    named: Container[str] = (),
) -> NormalEquations:
    """`named` has the factors whose reference level the formula names."""
    precision = precision or Precision.of_float64(frame.layout.columns)
    wide = wide_frame(frame, preconditioner)
    what = f"Solving for {wide.size:,} columns" + (f" in each of {frame.group_count:,} groups" if frame.groups else "")
    require_memory(8 * _WORKING_COPIES * frame.group_count * wide.size**2, what)
    profile = assemble.profile(wide, statistic)
    coordinates = Coordinates(Centring(frame), profile.mean, preconditioner)
    total = products = assemble.gram(wide, statistic, coordinates.origin)
    absorbed, squares = None, diagonal(total)
    if frame.layout.absorbed:
        absorbed, products, squares = project(coordinates, statistic, total)
    references, scale = assemble.group_references(frame, statistic), squares[:, coordinates.wide_positions]
    tolerance = Tolerance(
        _references_left_out(frame, references),
        precision.rounding(frame, profile),
        precision.rounding(frame, profile, coarsest=ROUNDOFF),
        frame.by_position(precision.computed),
    )
    found = _factorise(frame, coordinates.narrowed(products), coordinates.z_in_x, tolerance, scale, named)
    n, log_weights = _count(frame, statistic, absorbed)
    return NormalEquations(
        coordinates=coordinates,
        profile=profile,
        precision=precision,
        gram_x=total[:, : frame.size, : frame.size],
        gram_wide=products,
        scale=scale,
        n=n,
        log_weights=log_weights,
        references=references,
        factorisation=found,
        absorbed=absorbed,
    )


def named_references(frame: Frame, named: Container[str]) -> Array:
    """The columns of the reference levels of these factors, which only a term that keeps every level has."""
    mask = np.zeros(frame.size, bool)
    for block, span in frame.categorical:
        for factor, labels in zip(block.factors, frame.cells(block)):
            mask[span] |= (labels.codes == frame.references[factor]) & (factor in named)
    return mask


def _factorise(
    frame: Frame, gram: Array, z_in_x: Array, tolerance: Tolerance, scale: Array, named: Container[str]
) -> Factorisation:
    """A named reference level comes last in its term, so that if a level must be aliased, it is that one."""
    used, order = frame.used, None
    if (last := named_references(frame, named)).any():
        block = np.searchsorted(frame.starts, np.arange(frame.size), side="right")
        order = np.lexsort((last, block))[used]
    at = used if order is None else order
    own = tolerance.at(at)
    found = orthogonalise(gram[:, at][:, :, at], frame.term_count, z_in_x[:, at][:, :, at], own, scale[:, at])
    return found if order is None else found.reordered(np.argsort(order))


def _count(frame: Frame, statistic: Statistic, absorbed: Absorbed | None) -> tuple[Array, Array]:
    """Each group's n and Σ log w."""
    main = statistic.table(frame.layout.by)
    n = assemble.group_totals(frame, main, main.count).astype(np.int64)
    log_weights = np.zeros(frame.group_count)
    for logs in statistic.log_weights:
        log_weights += assemble.group_totals(frame, logs, logs.count * logs.means()[:, 0])
    if absorbed:
        n -= np.bincount(absorbed.singleton_groups, minlength=len(n))
        log_weights -= np.bincount(absorbed.singleton_groups, np.log(absorbed.singleton_weights), len(n))
    return n, log_weights


def _references_left_out(frame: Frame, references: dict[str, Array]) -> Array:
    """The columns of the levels that are a group's own reference."""
    left_out = np.zeros((frame.group_count, frame.size), bool)
    for block, span in frame.categorical:
        for factor, full, labels in zip(block.factors, block.full, frame.cells(block)):
            left_out[:, span] |= (references[factor][:, None] == labels.codes) & (not full)
    return left_out
