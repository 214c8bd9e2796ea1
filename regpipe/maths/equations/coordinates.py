"""The change between the user's columns X and the columns Z that the model is solved in: Z = X·z_in_x.

Z is X centred, with a preconditioner's residuals in the place of the columns that they stand for. The sums have both:
their *wide* frame is X's, followed by the residuals.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regpipe.maths.arrays import Array, diagonal, outer, ratio
from regpipe.maths.columns.frame import CONSTANT, Frame
from regpipe.maths.equations import assemble
from regpipe.maths.equations.centring import Centring
from regpipe.maths.equations.preconditioner import Preconditioner
from regpipe.maths.statistic import Statistic


@dataclass(frozen=True)
class Moments:
    """Means and covariances of the user's columns, by position, for a stack of groups or partitions."""

    weight: Array
    mean: Array
    covariance: Array

    @property
    def variance(self) -> Array:
        return np.maximum(diagonal(self.covariance), 0)

    def second(self) -> Array:
        """Σ w·xxᵀ / Σ w."""
        return self.covariance + outer(self.mean, self.mean)


def wide_frame(frame: Frame, preconditioner: Preconditioner | None) -> Frame:
    return frame.widened(preconditioner.count if preconditioner else 0)


@dataclass(frozen=True, eq=False)
class Coordinates:
    centring: Centring
    centre: Array  # groups × wide positions: a point amid each column's values
    preconditioner: Preconditioner | None = None

    @property
    def frame(self) -> Frame:
        return self.centring.frame

    @cached_property
    def wide(self) -> Frame:
        return wide_frame(self.frame, self.preconditioner)

    @cached_property
    def wide_positions(self) -> Array:
        """The wide position of each column of Z."""
        wide_positions = np.arange(self.frame.size)
        if self.preconditioner:
            positions = self.preconditioner.positions_in(self.frame)
            wide_positions[positions[positions >= 0]] = self.frame.size + np.flatnonzero(positions >= 0)
        return wide_positions

    @cached_property
    def replaced(self) -> Array:
        """The positions at which Z has a residual."""
        return np.flatnonzero(self.wide_positions >= self.frame.size)

    @cached_property
    def origin(self) -> Array:
        """The centre of the columns that may be centred, else zero."""
        centrable = np.zeros(self.wide.size, bool)
        centrable[: self.frame.size] = self.centring.centrable
        centrable[self.wide_positions[self.replaced]] = self.frame.layout.has_constant
        return self.centre * centrable

    @cached_property
    def unrefined(self) -> Coordinates:
        """X centred, which is the first columns of the wide frame."""
        return replace(self, preconditioner=self.preconditioner.unused()) if self.preconditioner else self

    @cached_property
    def z_in_x(self) -> Array:
        """Unit upper triangular, for each group."""
        matrix = np.eye(self.frame.size) - self.centring.shifts(self.origin)
        if self.preconditioner:
            replaced, own = self.replaced, self.wide_positions[self.replaced]
            residuals = self.preconditioner.residuals.coefficients_in(self.frame)
            matrix[:, :, replaced] = residuals[..., own - self.frame.size]
            matrix[:, replaced, replaced] = 1
            matrix[:, CONSTANT, replaced] -= self.origin[:, own]
        return matrix

    @cached_property
    def x_in_z(self) -> Array:
        # Centring subtracts only indicators, which it leaves as they are.
        return np.linalg.inv(self.z_in_x) if len(self.replaced) else 2 * np.eye(self.frame.size) - self.z_in_x

    def constant_in(self, combinations: Array) -> Array:
        """The constant's coefficient when combinations of Z are written in X: groups × combinations."""
        return (self.z_in_x[:, CONSTANT, None] @ combinations)[:, 0]

    def gram(self, statistic: Statistic) -> Array:
        """Σ w·zzᵀ for each group."""
        return self.narrowed(assemble.gram(self.wide, statistic, self.origin))

    def narrowed(self, stack: Array) -> Array:
        """The part of a stack over the wide columns that is over Z."""
        return stack[:, self.wide_positions[:, None], self.wide_positions] if self.preconditioner else stack

    def residual(self, coefficients: Array) -> Array:
        """y - Xβ as combinations of Z, for coefficients by position: stack × columns × responses."""
        return self.x_in_z[:, :, self.frame.responses] - self.x_in_z @ coefficients

    def moments(self, gram: Array) -> Moments:
        weight = gram[:, CONSTANT, CONSTANT]
        mean = ratio(gram[:, CONSTANT], weight[:, None], 0)
        covariance = gram * ratio(1, weight, 0)[:, None, None]
        covariance -= outer(mean, mean)
        covariance[:, CONSTANT] = covariance[:, :, CONSTANT] = 0
        return Moments(weight, (mean[:, None] @ self.x_in_z)[:, 0], self.as_users(covariance))

    def as_users(self, centred: Array) -> Array:
        """A matrix of centred products of Z, as the same for X."""
        if len(self.replaced) or self.centring.subtracts_dummies:
            return self.x_in_z.mT @ centred @ self.x_in_z
        return centred
