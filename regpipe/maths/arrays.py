"""Array types, and algebra on stacks of matrices. The first axis of a stack runs over groups or partitions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]

ROUNDOFF = 2.0**-53
# What stands for no error at all: a little above what a preconditioner's arithmetic leaves.
NO_ROUNDOFF = 2.0**-66
SMALLEST = 1e-120  # size of a column whose squares keep all their digits


def ratio(numerator: ArrayLike, denominator: ArrayLike, otherwise: float = np.nan) -> Array:
    """The quotient where the denominator is positive."""
    positive = np.greater(denominator, 0)
    return np.where(positive, np.divide(numerator, np.where(positive, denominator, 1)), otherwise)


def is_safe_to_square(values: Array) -> bool:
    """One fast pass finds a NaN, an infinity, or a value so large that sums of squares would overflow."""
    return bool(np.vdot(values, values) < 1e290)


def diagonal(stack: Array) -> Array:
    return np.diagonal(stack, axis1=-2, axis2=-1)


def outer(left: Array, right: Array) -> Array:
    return left[..., :, None] * right[..., None, :]


def quadratic(stack: Array, vectors: Array) -> Array:
    """vᵀMv for each column v of `vectors`, for positive semi-definite M."""
    return np.maximum((vectors * (stack @ vectors)).sum(axis=-2), 0)


def per_level(values: Array, group: Array, matrices: Array) -> Array:
    """Each level's row of values times its group's matrix."""
    if len(matrices) == 1:
        return values @ matrices[0]
    products = (column[:, None] * matrices[group, j] for j, column in enumerate(values.T))
    return sum(products, np.zeros((len(values), matrices.shape[2])))


def products_by_group(left: Array, right: Array, group: Array, groups: int) -> Array:
    """leftᵀ·right over the rows of each group."""
    if groups == 1:
        return (left.T @ right)[None]
    sums = [[np.bincount(group, a * b, groups) for b in right.T] for a in left.T]
    return np.moveaxis(np.array(sums), -1, 0)
