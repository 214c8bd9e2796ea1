"""Whether a factorisation has the digits that regpipe promises, and the preconditioner that will win them back.

Each column's residual r = Σ wᵢzᵢ is a difference of larger things. The sums are right to about 15 digits of Σ wᵢ²‖zᵢ‖²,
so the share of that which ‖r‖² keeps says how many digits are left.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.maths.arrays import ROUNDOFF, Array, diagonal, outer, ratio
from regpipe.maths.columns.frame import CONSTANT
from regpipe.maths.columns.linear import Linear, Lookup
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.equations.orthogonalise import SUM_NOISE
from regpipe.maths.equations.preconditioner import Preconditioner

# Below this share, the promise of six digits is in doubt.
_NEEDED_SHARE = 1e-8
# A plain column is cheap to refine, so it is held to the digits of a QR factorisation.
_WANTED_SHARE = 1e-5
# With few rows to spare, one of many groups misses that by chance, which is no reason to scan again.
_SPARE_ROWS = 5
# A preconditioner's coefficients are float64 too, so it cannot make a residual smaller than this share of its size.
_BEST_RESIDUAL = 4 * ROUNDOFF
# Nor can its arithmetic tell a column from a constant to less than this share, which in a long integer is whole units.
_FINEST = 2.0**-72
# A fit with no rows to spare has no standard errors, so each estimate needs the six digits, with two to spare.
_SUM_ERROR, _ESTIMATE_ERROR = 1e-15, 1e-8
# The error that rounding to float64 may put into a residual, as a share of its norm: ...
_CONVERSION_ERROR = 1e-6  # before a preconditioner undoes it
_COMPUTATION_ERROR = 0.01  # at all, since it moves an estimate or a prediction by that share of its error
_SPREAD_ERROR = 1e-4  # and in the spread of a column itself, on which R² and the other estimators rest


@dataclass(frozen=True)
class Digits:
    """Masks are groups × the factorisation's columns."""

    equations: NormalEquations

    @cached_property
    def doubtful(self) -> Array:
        """The residuals that neither stand clear of rounding nor are surely nothing."""
        equations, found = self.equations, self.equations.factorisation
        blur = self._reach(found.in_z, self._conversion_errors()) ** 2
        cancelled = found.squares * SUM_NOISE < found.noise * self._shares()
        cancelled &= found.noise > SUM_NOISE * (_BEST_RESIDUAL * equations.sizes) ** 2
        blurred = blur > _CONVERSION_ERROR**2 * found.squares
        floor = np.concatenate([found.floor[:, equations.term_rows], equations.nothing], axis=1)
        nothing = np.maximum(found.squares, np.maximum(found.noise, blur)) <= floor
        doubtful = (cancelled | blurred) & ~nothing & (equations.n > 0)[:, None]
        return doubtful & ~self._out_of_rows() & ~self._among_indicators(blur) if doubtful.any() else doubtful

    @property
    def too_collinear(self) -> Array:
        """The kept terms whose residual is largely what converting or computing the terms has rounded."""
        equations, found = self.equations, self.equations.factorisation
        rounded = equations.precision.computed | equations.precision.converted
        error = self._reach(found.in_x, self._errors(rounded)[:, equations.frame.used])
        return self._kept & (error**2 > _COMPUTATION_ERROR**2 * found.squares)

    @property
    def too_fine(self) -> Array:
        """The plain columns that vary, but by hardly more than float64 can tell."""
        equations, frame = self.equations, self.equations.frame
        lost = self._errors(self.equations.precision.converted) ** 2 > _SPREAD_ERROR**2 * diagonal(equations.gram_x)
        profile, own = equations.profile, slice(frame.size)
        spread = np.sqrt(profile.squares[:, own] + profile.squares[:, equations.coordinates.wide_positions])
        varies = (spread > _FINEST * profile.norm[:, own]) | (_FINEST * profile.typical_size[:, own] > 0.1)
        matters = bool(frame.layout.blocks or equations.absorbed)  # a mean alone is right regardless
        return (lost & varies)[:, equations.frame.used] & self._plain & matters

    def too_quiet(self, variances: Array) -> Array:
        """The terms whose robust error is smaller than what the rounding of other, far larger rows does to them."""
        equations = self.equations
        noise = _FINEST * equations.sizes[:, equations.response_rows] + _SUM_ERROR * np.sqrt(equations.rss)
        errors = outer(np.linalg.norm(equations.root, axis=2), noise)
        estimates, norms = equations.least_squares()[:, equations.frame.terms], equations.profile.norm
        allowed = np.maximum(1e-6 * np.abs(estimates), 0.01 * np.sqrt(np.abs(variances)))
        in_response = errors * norms[:, equations.frame.terms, None]
        visible = in_response > SUM_NOISE * norms[:, None, equations.frame.responses]  # unlike a zero's noise
        return ((errors > allowed) & visible & (equations.rss > 0)[:, None]).any(axis=2)

    def better_preconditioner(self) -> Preconditioner:
        """For the doubtful columns, the responses, and whatever was refined before."""
        equations, frame, coordinates = self.equations, self.equations.frame, self.equations.coordinates
        start = frame.terms.start
        wanted = self.doubtful.any(axis=0)
        wanted[equations.response_rows] = wanted[coordinates.replaced - start] = True
        found = equations.factorisation
        in_z, in_x = (equations.padded(own[:, wanted].mT) for own in (found.in_z, found.in_x))
        effects: tuple[Lookup, ...] = ()
        if equations.absorbed:
            in_x[:, CONSTANT] = coordinates.constant_in(in_z)
            effects = equations.absorbed.panel.lookups(-equations.absorbed.effects_in(in_z))
        sizes = equations.profile.typical_size[:, : frame.size]
        return Preconditioner(start + np.flatnonzero(wanted), Linear(frame, in_x, effects), sizes)

    @property
    def _kept(self) -> Array:
        kept = ~self.equations.factorisation.aliased
        kept[:, self.equations.response_rows] = False
        return kept

    @property
    def _plain(self) -> Array:
        return np.isin(np.arange(self.equations.frame.size), self.equations.frame.plain)[self.equations.frame.used]

    def _shares(self) -> Array:
        equations, frame = self.equations, self.equations.frame
        roomy = (equations.freedom >= _SPARE_ROWS) | (not frame.groups)
        return np.where(roomy[:, None] & self._plain, _WANTED_SHARE, _NEEDED_SHARE)

    def _errors(self, rounded: Array) -> Array:
        """The norm of the error in each of X's columns, if these numeric columns were rounded once."""
        frame = self.equations.frame
        return ROUNDOFF * self.equations.profile.norm[:, : frame.size] * frame.by_position(rounded)

    def _conversion_errors(self) -> Array:
        """The same for Z. A preconditioner's residual starts from the unrounded values, and is then rounded itself."""
        equations, errors = self.equations, self._errors(self.equations.precision.converted)
        replaced = equations.coordinates.replaced
        errors[:, replaced] = ROUNDOFF * equations.profile.norm[:, equations.coordinates.wide_positions[replaced]]
        return errors[:, equations.frame.used]

    @staticmethod
    def _reach(combinations: Array, errors: Array) -> Array:
        """The most that errors in the columns can add to each residual."""
        return (np.abs(combinations) @ errors[:, :, None])[:, :, 0] if errors.any() else np.zeros_like(errors)

    def _out_of_rows(self) -> Array:
        """Once there is a term for each row, whatever follows is explained, though a small estimate may need more."""
        equations, found = self.equations, self.equations.factorisation
        kept = self._kept
        explained = np.cumsum(kept, axis=1) - kept >= (equations.freedom + equations.kept_terms)[:, None]
        growth = ratio(found.noise * kept, SUM_NOISE * found.squares, 0).max(axis=1)
        noise = _SUM_ERROR * np.sqrt(growth[:, None] * found.noise[:, equations.response_rows] / SUM_NOISE)
        errors = outer(noise, np.linalg.norm(equations.root, axis=2))
        estimates = np.abs(found.in_x[:, equations.response_rows, equations.term_rows])
        explained[:, equations.response_rows] &= (errors <= _ESTIMATE_ERROR * estimates).all(axis=2)
        return explained

    def _among_indicators(self, blur: Array) -> Array:
        """A dummy that other dummies do not explain differs from them by a whole row, which the sums would show."""
        equations, found = self.equations, self.equations.factorisation
        numeric = equations.frame.column_at >= 0
        numeric[equations.coordinates.replaced] = True
        from_numbers = (found.in_z**2 @ (equations.scale * numeric)[:, equations.frame.used, None])[:, :, 0]
        dummies = found.aliased & ~numeric[equations.frame.used]
        return dummies & (from_numbers + blur <= found.noise) & (4 * found.noise <= equations.precision.least_weight)
