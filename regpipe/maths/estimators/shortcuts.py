"""The estimators that invert no Σ̂, because they assume what Σ is."""

import numpy as np

from regpipe.maths.arrays import Array, diagonal, outer, ratio
from regpipe.maths.columns.frame import Frame
from regpipe.maths.equations.coordinates import Moments

# How far an entry of Σ̂ may be from the assumed one on the scale of a correlation, whatever the number of rows.
TOLERATED_GAP = 0.1


def assumed_identity(frame: Frame, moments: Moments) -> Array:
    """`orthonormal`: Σ = I, so β̂ = ĉ."""
    return np.eye(frame.term_count)[None]


def assumed_diagonal(frame: Frame, moments: Moments) -> Array:
    """`orthogonal`: Σ is diagonal, so β̂ᵢ = ĉᵢ/Σ̂ᵢᵢ."""
    return assumed_identity(frame, moments) * (moments.variance + moments.mean**2)[:, None, frame.terms]


def solve_assumed(frame: Frame, moments: Moments, assumed: Array) -> Array:
    """RᵀD⁻¹Rĉ, for Σ = RᵀDR. Scaling Σ to a unit diagonal first keeps the rotation accurate in any units."""
    shrink = ratio(1, np.sqrt(diagonal(assumed)), 0)
    scaled = shrink[:, :, None] * moments.second()[:, frame.terms, frame.responses]
    if np.count_nonzero(assumed) > np.count_nonzero(diagonal(assumed)):
        variances, directions = np.linalg.eigh(assumed * outer(shrink, shrink))
        scaled = directions @ (directions.mT @ scaled / variances[:, :, None])
    coefficients = np.zeros((len(scaled), frame.size, frame.layout.responses))
    coefficients[:, frame.terms] = shrink[:, :, None] * scaled
    return coefficients


def largest_gap(frame: Frame, moments: Moments, assumed: Array, n: Array) -> tuple[Array, Array, Array]:
    """The row and column where Σ̂ is furthest from the assumed Σ, and whether that breaks the assumption."""
    scale = np.sqrt(diagonal(assumed))
    gaps = ratio(np.abs(moments.second()[:, frame.terms, frame.terms] - assumed), outer(scale, scale), 0)
    # A χ² tail bound that all entries of Gaussian data stay under in 9,999 of 10,000 samples.
    rarity = ratio(np.log(1e4 * gaps[0].size), n, np.inf)
    flat = gaps.reshape(len(gaps), -1)
    row, column = np.unravel_index(flat.argmax(axis=1), gaps.shape[1:])
    return row, column, flat.max(axis=1) > np.maximum(TOLERATED_GAP, 2 * np.sqrt(rarity) + 2 * rarity)
