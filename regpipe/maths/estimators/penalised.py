"""Ridge, lasso and elastic net: minimise RSS/2n + λ(a‖b‖₁ + (1-a)‖b‖²/2), b being on terms of unit variance."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from regpipe.maths.arrays import Array, diagonal, outer, quadratic, ratio
from regpipe.maths.columns.frame import CONSTANT, Frame
from regpipe.maths.equations.coordinates import Coordinates, Moments

PATH_LENGTH = 60

# In a flatter direction than this, rounding in the correlations would decide a ridge estimate's sixth digit.
_LEAST_CURVATURE = 1e-9
_JUST_OVER_ONE = 1 + 1e-15  # as the diagonal, so that no matrix is exactly singular


class Penalised:
    """The scaled problem for a stack of moments. The intercept is free."""

    def __init__(self, frame: Frame, moments: Moments, l1_ratio: float, variance: Array | None = None) -> None:
        self.frame, self.mean, self.l1_ratio = frame, moments.mean, l1_ratio
        self.slopes = frame.slopes
        variance = (moments.variance if variance is None else variance)[:, self.slopes]
        constant = variance <= 1e-28 * moments.mean[:, self.slopes] ** 2
        self.shrink = np.where(constant, float(not frame.layout.intercept), ratio(1, np.sqrt(variance), 0))
        products = moments.covariance if frame.layout.intercept else moments.second()
        self.gram = products[:, self.slopes, self.slopes] * outer(self.shrink, self.shrink)
        self.cross = products[:, self.slopes, frame.responses] * self.shrink[:, :, None]

    def penalties(self) -> Array:
        """A path from where every slope is zero (for ridge, nearly) down to nearly least squares."""
        if not self.l1_ratio:
            return np.geomspace(1e3, 1e-6, PATH_LENGTH)[:, None, None] * np.ones(self.cross.shape[::2])
        largest = np.abs(self.cross).max(axis=1, initial=0) / self.l1_ratio
        return np.geomspace(1, 1e-4 * self.l1_ratio, PATH_LENGTH)[:, None, None] * largest

    def solve(self, penalty: Array | float) -> Array:
        return next(self.path([np.broadcast_to(penalty, self.cross.shape[::2])]))

    def path(self, penalties: Iterable[Array]) -> Iterator[Array]:
        """The coefficients by position, for each array of penalties (stack × responses); NaN without convergence."""
        ridge = self._ridge if self.frame.layout.has_constant else self._uncentred_ridge
        for scaled in self._descend(penalties) if self.l1_ratio else ridge(penalties):
            coefficients = np.zeros((len(scaled), self.frame.size, self.frame.layout.responses))
            coefficients[:, self.slopes] = scaled * self.shrink[:, :, None]
            if self.frame.layout.intercept:
                explained = (self.mean[:, None] @ coefficients)[:, 0]
                coefficients[:, CONSTANT] = self.mean[:, self.frame.responses] - explained
            yield coefficients

    def _ridge(self, penalties: Iterable[Array]) -> Iterator[Array]:
        variances, directions = np.linalg.eigh(self.gram)
        rotated = directions.mT @ self.cross
        constants = (self.shrink == 0).sum(axis=1)[:, None]
        for penalty in penalties:
            curvature = np.maximum(variances, 0)[:, :, None] + penalty[:, None]
            undecided = (curvature < _LEAST_CURVATURE).sum(axis=1) > constants
            yield np.where(undecided[:, None], np.nan, directions @ ratio(rotated, curvature, 0))

    def _uncentred_ridge(self, penalties: Iterable[Array]) -> Iterator[Array]:
        """Offsets make the entries so unequal that one eigendecomposition would lose the small ones."""
        sizes, identity = diagonal(self.gram)[:, None], np.eye(self.gram.shape[1])
        for penalty in penalties:
            shrink = ratio(1, np.sqrt(sizes + penalty[:, :, None]), 0)  # stack × responses × terms
            inverse = np.linalg.inv(np.where(identity, _JUST_OVER_ONE, self.gram[:, None] * outer(shrink, shrink)))
            undecided = ~(np.abs(diagonal(inverse)) < 1 / _LEAST_CURVATURE).all(axis=-1, keepdims=True)
            yield np.where(undecided, np.nan, shrink * np.matvec(inverse, shrink * self.cross.mT)).mT

    def _descend(self, penalties: Iterable[Array]) -> Iterator[Array]:
        from regpipe.maths.estimators.descent import descend

        cross = np.ascontiguousarray(self.cross.mT)
        scaled, failed = np.zeros_like(cross), np.zeros(cross.shape[:2], bool)
        for penalty in penalties:
            descend(self.gram, cross, penalty * self.l1_ratio, penalty * (1 - self.l1_ratio), scaled, failed)
            yield np.where(failed[:, None], np.nan, scaled.mT)


@dataclass(frozen=True)
class Path:
    """Each array is penalties × groups × responses."""

    penalty: Array
    loss: Array  # the mean squared error over all held-out rows
    loss_error: Array  # its standard error across the folds
    nonzero: Array  # like the loss, NaN where a fit did not converge

    @property
    def best(self) -> Array:
        return np.nan_to_num(self.loss, nan=np.inf).argmin(axis=0)

    @property
    def best_penalty(self) -> Array:
        return np.take_along_axis(self.penalty, self.best[None], axis=0)[0]


def cross_validate(coordinates: Coordinates, whole: Penalised, folds: Array) -> Path:
    """`folds` is a Gram matrix for each fold and group. Each training set is scaled by its own variances."""
    penalties = whole.penalties()
    errors = np.empty((len(folds), *penalties.shape))
    for fold, held_out in enumerate(folds):
        training = coordinates.moments(np.delete(folds, fold, axis=0).sum(axis=0))
        for step, coefficients in enumerate(Penalised(whole.frame, training, whole.l1_ratio).path(penalties)):
            errors[fold, step] = quadratic(held_out, coordinates.residual(coefficients))
    weight = folds[:, None, :, CONSTANT, CONSTANT, None]
    loss = ratio(errors.sum(axis=0), weight.sum(axis=0))
    scatter = (weight * (ratio(errors, weight, 0) - loss) ** 2).sum(axis=0)
    loss_error = np.sqrt(ratio(scatter, weight.sum(axis=0) * ((weight > 0).sum(axis=0) - 1)))
    nonzero = [np.abs(np.sign(coefficients[:, whole.slopes])).sum(axis=1) for coefficients in whole.path(penalties)]
    return Path(penalties, loss, loss_error, np.array(nonzero))
