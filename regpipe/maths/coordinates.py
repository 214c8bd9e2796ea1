"""The change between the user's columns X and the columns Z that the sums are kept in: Z = X·matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.maths.arrays import Array, diagonal, outer, ratio
from regpipe.maths.basis import Basis
from regpipe.maths.frame import Frame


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


@dataclass(frozen=True, eq=False)
class Coordinates:
    frame: Frame
    origin: Array
    basis: Basis | None = None

    @cached_property
    def matrix(self) -> Array:
        plain = self.basis.matrix(self.frame) if self.basis else np.eye(self.frame.size)
        return plain - self.frame.shifts(self.origin)

    @cached_property
    def _only_shifts(self) -> bool:
        return not self.basis and not any(indicators[1:].any() for _, indicators in self.frame.centring)

    @cached_property
    def inverse(self) -> Array:
        return 2 * np.eye(self.frame.size) - self.matrix if self._only_shifts else np.linalg.inv(self.matrix)

    def residual(self, coefficients: Array) -> Array:
        """y - Xβ as combinations of Z, for coefficients by position: stack × columns × responses."""
        return self.inverse[:, :, self.frame.responses] - self.inverse @ coefficients

    def moments(self, gram: Array) -> Moments:
        weight = gram[:, 0, 0]
        mean = ratio(gram[:, 0], weight[:, None], 0)
        covariance = gram * ratio(1, weight, 0)[:, None, None]
        covariance -= outer(mean, mean)
        covariance[:, 0] = covariance[:, :, 0] = 0
        return Moments(weight, (mean[:, None] @ self.inverse)[:, 0], self.as_users(covariance))

    def as_users(self, centred: Array) -> Array:
        """A matrix of centred products of Z, as the same for X."""
        return centred if self._only_shifts else self.inverse.mT @ centred @ self.inverse
