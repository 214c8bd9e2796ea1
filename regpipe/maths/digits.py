"""Whether a factorisation has the digits that regpipe promises, and the preconditioner that will win them back.

Each column's residual r = Σ wᵢzᵢ is a difference of larger things. The sums are right to about 15 digits of Σ wᵢ²‖zᵢ‖²,
so the share of that which ‖r‖² keeps says how many digits are left.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.maths.arrays import ROUNDOFF, Array, diagonal, outer, ratio
from regpipe.maths.linear import Linear, Lookup
from regpipe.maths.orthogonalise import SUM_NOISE
from regpipe.maths.preconditioner import Preconditioner
from regpipe.maths.system import System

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

    system: System

    @cached_property
    def doubtful(self) -> Array:
        """The residuals that neither stand clear of rounding nor are surely nothing."""
        system, found = self.system, self.system.factorisation
        blur = self._reach(found.in_basis, self._conversion_errors()) ** 2
        cancelled = found.squares * SUM_NOISE < found.noise * self._shares()
        cancelled &= found.noise > SUM_NOISE * (_BEST_RESIDUAL * system.sizes) ** 2
        blurred = blur > _CONVERSION_ERROR**2 * found.squares
        floor = np.concatenate([found.floor[:, : system.terms], system.nothing], axis=1)
        nothing = np.maximum(found.squares, np.maximum(found.noise, blur)) <= floor
        doubtful = (cancelled | blurred) & ~nothing & (system.n > 0)[:, None]
        return doubtful & ~self._out_of_rows() & ~self._among_indicators(blur) if doubtful.any() else doubtful

    @property
    def too_collinear(self) -> Array:
        """The kept terms whose residual is largely what converting or computing the terms has rounded."""
        system, found = self.system, self.system.factorisation
        error = self._reach(
            found.in_terms, self._errors(system.precision.computed | system.precision.converted)[:, system.used]
        )
        terms = np.arange(error.shape[1]) < system.terms
        return terms & ~found.aliased & (error**2 > _COMPUTATION_ERROR**2 * found.squares)

    @property
    def too_fine(self) -> Array:
        """The plain columns that vary, but by hardly more than float64 can tell."""
        system, frame = self.system, self.system.frame
        lost = self._errors(self.system.precision.converted) ** 2 > _SPREAD_ERROR**2 * diagonal(system.total)
        profile, own = system.profile, slice(frame.size)
        spread = np.sqrt(profile.squares[:, own] + profile.squares[:, system.coordinates.source])
        varies = (spread > _FINEST * profile.norm[:, own]) | (_FINEST * profile.typical_size[:, own] > 0.1)
        matters = bool(frame.layout.blocks or system.absorbed)  # a mean alone is right regardless
        return (lost & varies)[:, system.used] & self._plain & matters

    def too_quiet(self, variances: Array) -> Array:
        """The terms whose robust error is smaller than what the rounding of other, far larger rows does to them."""
        system, terms = self.system, slice(self.system.terms)
        noise = _FINEST * system.sizes[:, system.terms :] + _SUM_ERROR * np.sqrt(system.rss)
        errors = outer(np.linalg.norm(system.root, axis=2), noise)
        estimates, norms = system.least_squares()[:, system.frame.terms], system.profile.norm[:, system.used]
        allowed = np.maximum(1e-6 * np.abs(estimates), 0.01 * np.sqrt(np.abs(variances)))
        visible = errors * norms[:, terms, None] > SUM_NOISE * norms[:, None, system.terms :]  # unlike a zero's noise
        return ((errors > allowed) & visible & (system.rss > 0)[:, None]).any(axis=2)

    def better_preconditioner(self) -> Preconditioner:
        """For the doubtful columns, the responses, and whatever was refined before."""
        system, frame, coordinates = self.system, self.system.frame, self.system.coordinates
        start = frame.terms.start
        wanted = self.doubtful.any(axis=0)
        wanted[system.terms :] = wanted[coordinates.replaced - start] = True
        found = system.factorisation
        in_z, in_x = (system.by_position(own[:, wanted].mT) for own in (found.in_basis, found.in_terms))
        effects: tuple[Lookup, ...] = ()
        if system.absorbed:
            in_x[:, :1] = coordinates.matrix[:, :1] @ in_z
            effects = system.absorbed.panel.lookups(-system.absorbed.effects_in(in_z))
        sizes = system.profile.typical_size[:, : frame.size]
        return Preconditioner(start + np.flatnonzero(wanted), Linear(frame, in_x, effects), sizes)

    @property
    def _plain(self) -> Array:
        return np.isin(np.arange(self.system.frame.size), self.system.frame.plain)[self.system.used]

    def _shares(self) -> Array:
        system, frame = self.system, self.system.frame
        roomy = (system.n - system.rank >= _SPARE_ROWS) | (not frame.groups)
        return np.where(roomy[:, None] & self._plain, _WANTED_SHARE, _NEEDED_SHARE)

    def _errors(self, rounded: Array) -> Array:
        """The norm of the error in each of X's columns, if these numeric columns were rounded once."""
        frame = self.system.frame
        return ROUNDOFF * self.system.profile.norm[:, : frame.size] * frame.by_position(rounded)

    def _conversion_errors(self) -> Array:
        """The same for Z. A preconditioner's residual starts from the unrounded values, and is then rounded itself."""
        system, errors = self.system, self._errors(self.system.precision.converted)
        replaced = system.coordinates.replaced
        errors[:, replaced] = ROUNDOFF * system.profile.norm[:, system.coordinates.source[replaced]]
        return errors[:, system.used]

    @staticmethod
    def _reach(combinations: Array, errors: Array) -> Array:
        """The most that errors in the columns can add to each residual."""
        return (np.abs(combinations) @ errors[:, :, None])[:, :, 0] if errors.any() else np.zeros_like(errors)

    def _out_of_rows(self) -> Array:
        """Once there is a term for each row, whatever follows is explained, though a small estimate may need more."""
        system, found = self.system, self.system.factorisation
        kept = ~found.aliased & (np.arange(found.aliased.shape[1]) < system.terms)
        explained = np.cumsum(kept, axis=1) - kept >= (system.n - system.rank + system.slopes)[:, None]
        growth = ratio(found.noise * kept, SUM_NOISE * found.squares, 0).max(axis=1)
        noise = _SUM_ERROR * np.sqrt(growth[:, None] * found.noise[:, system.terms :] / SUM_NOISE)
        errors = outer(noise, np.linalg.norm(system.root, axis=2))
        estimates = np.abs(found.in_terms[:, system.terms :, : system.terms])
        explained[:, system.terms :] &= (errors <= _ESTIMATE_ERROR * estimates).all(axis=2)
        return explained

    def _among_indicators(self, blur: Array) -> Array:
        """A dummy that other dummies do not explain differs from them by a whole row, which the sums would show."""
        system, found = self.system, self.system.factorisation
        numeric = system.frame.column_at >= 0
        numeric[system.coordinates.replaced] = True
        from_numbers = (found.in_basis**2 @ (system.scale * numeric)[:, system.used, None])[:, :, 0]
        dummies = found.aliased & ~numeric[system.used]
        return dummies & (from_numbers + blur <= found.noise) & (4 * found.noise <= system.precision.least_weight)
