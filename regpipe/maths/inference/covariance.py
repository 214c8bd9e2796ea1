"""What every kind of covariance gives."""

from dataclasses import dataclass
from typing import NamedTuple

from regpipe.maths.arrays import Array


@dataclass(frozen=True)
class Covariance:
    """V = R·meat·Rᵀ, R being `NormalEquations.root`. So `meat` is the covariance for the orthonormal terms X·R."""

    variance: Array  # groups × responses: σ̂²
    freedom: Array  # for each group, of the t distribution
    meat: Array | None = None  # responses × groups × terms × terms; none stands for σ̂² times the identity
    clusters: Array | None = None  # how many each group has


class Errors(NamedTuple):
    covariance: Covariance
    variances: Array  # the diagonal of V: groups × terms × responses
