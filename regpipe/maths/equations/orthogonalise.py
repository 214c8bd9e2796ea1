"""Gram-Schmidt on a stack of Gram matrices, left to right, setting aside each column that the earlier ones explain."""

from dataclasses import dataclass, fields

import numpy as np

from regpipe.maths.arrays import Array, diagonal, ratio

# What rounding in the sums can leave of an explained column, as a share of the squares that went into its residual.
SUM_NOISE = 1e-12


@dataclass(frozen=True)
class Tolerance:
    """Each is groups × columns."""

    left_out: Array  # whatever its residual
    rounding: Array  # the norm of the rounding error in the column as it was stored
    finer_rounding: Array  # the same, but at most float64's
    computed: Array  # by column: those that follow their inputs' errors, so that only the finer rounding counts

    def at(self, columns: Array | slice) -> Tolerance:
        return Tolerance(*(getattr(self, field.name)[..., columns] for field in fields(self)))


@dataclass(frozen=True)
class Factorisation:
    """Each column's residual on the kept terms before it. A residual is a row of `in_z` and of `in_x`.

    Those two are groups × columns × columns, and the others groups × columns. A response's row of `in_x` is (-β̂, 1).
    """

    in_z: Array  # as a combination of Z, the Gram matrix's columns
    in_x: Array  # as a combination of X, the user's columns, none of them aliased but its own
    squares: Array  # its sum of squares
    aliased: Array
    noise: Array  # below which `squares` means nothing
    floor: Array  # below which the column is explained to within the rounding of the inputs

    def reordered(self, order: Array) -> Factorisation:
        matrices = (own[:, order[:, None], order] for own in (self.in_z, self.in_x))
        return Factorisation(
            *matrices, *(own[:, order] for own in (self.squares, self.aliased, self.noise, self.floor))
        )


def orthogonalise(
    gram: Array,
    terms: int,
    z_in_x: Array | None = None,
    tolerance: Tolerance | None = None,
    scale: Array | None = None,
) -> Factorisation:
    """The first `terms` columns are terms, and the rest are responses, which explain nothing.

    `gram` is G = ZᵀWZ, with Z = X·z_in_x, which is unit upper triangular. `scale` is the
    diagonal that `gram` had before any subtraction. The recursion puts nearly all the work into matrix products.
    """
    groups, size, _ = gram.shape
    scale = diagonal(gram) if scale is None else scale
    identity = np.broadcast_to(np.eye(size), gram.shape)
    # Row j is [r in Z | r·G | r in X] for column j's residual r, so that one row operation updates all three.
    state = np.concatenate([identity, gram] + ([] if z_in_x is None else [z_in_x.mT]), axis=2)
    in_z, products = state[:, :, :size], state[:, :, size : 2 * size]
    in_x = in_z if z_in_x is None else state[:, :, 2 * size :]
    squares, noise, floor, inverse = np.zeros((4, groups, size))
    aliased = np.zeros((groups, size), bool)

    def settle(j: int) -> None:
        """Column j is now clear of the terms before it: is anything left?"""
        weights = in_z[:, j, : j + 1]
        squares[:, j] = np.maximum(np.vecdot(weights, products[:, j, : j + 1]), 0)
        noise[:, j] = SUM_NOISE * np.vecdot(weights * weights, scale[:, : j + 1])
        if tolerance:
            errors = tolerance.finer_rounding if tolerance.computed[j] else tolerance.rounding
            rounding = np.vecdot(np.abs(in_x[:, j, : j + 1]), errors[:, : j + 1])
            floor[:, j] = np.where(tolerance.left_out[:, j], np.inf, rounding**2)
        aliased[:, j] = squares[:, j] <= np.maximum(noise[:, j], floor[:, j])
        inverse[:, j] = ratio(~aliased[:, j], squares[:, j], 0)

    def eliminate(done: slice, rest: slice) -> None:
        """Take from each of the `rest` its projection on the residuals that are `done`."""
        if z_in_x is not None and aliased[:, done].any():  # centring may have put an aliased column into a later one
            state[:, rest] -= (in_x[:, rest, done] * aliased[:, None, done]) @ state[:, done]
        projection = products[:, rest, : done.stop] @ in_z[:, done, : done.stop].mT
        state[:, rest] -= (projection * inverse[:, None, done]) @ state[:, done]

    def sweep(start: int, stop: int) -> None:
        if stop - start > 1:
            middle = (start + stop) // 2
            sweep(start, middle)
            eliminate(slice(start, middle), slice(middle, stop))
            sweep(middle, stop)
        elif stop > start:
            settle(start)

    sweep(0, terms)
    eliminate(slice(0, terms), slice(terms, size))
    for response in range(terms, size):
        settle(response)
    return Factorisation(in_z, in_x, squares, aliased, noise, floor)


@dataclass(frozen=True)
class LeastSquares:
    coefficients: Array  # matrices × terms × responses
    rss: Array  # matrices × responses
    rank: Array


def least_squares(gram: Array, terms: int) -> LeastSquares:
    """Coefficients without their errors, for the many small fits behind the regret: by Cholesky where that is safe."""
    scale = diagonal(gram)[:, :terms]
    design = gram[:, :terms, :terms]
    if not scale.all():
        design = design + np.eye(terms) * (scale == 0)[:, None]
    try:
        root = np.linalg.cholesky(design.mT)  # the same matrix, in the order that LAPACK copies fastest
        safe = bool((diagonal(root) ** 2 > 1e-8 * scale).all())
    except np.linalg.LinAlgError:
        safe = False
    if not safe:
        found = orthogonalise(gram, terms)
        rank = (~found.aliased[:, :terms]).sum(axis=1)
        return LeastSquares(-found.in_z[:, terms:, :terms].mT, found.squares[:, terms:], rank)
    explained = _solve_lower(root, gram[:, :terms, terms:])
    rss = np.maximum(diagonal(gram)[:, terms:] - (explained**2).sum(axis=1), 0)
    coefficients = _solve_lower(root.mT[:, ::-1, ::-1], explained[:, ::-1])[:, ::-1]
    return LeastSquares(coefficients, rss, (scale > 0).sum(axis=1))


def _solve_lower(lower: Array, right: Array, step: int = 64) -> Array:
    """Forward substitution in blocks, since NumPy has no triangular solve for stacks."""
    solution = np.empty(right.shape)
    for start in range(0, lower.shape[1], step):
        block = slice(start, start + step)
        known = lower[:, block, :start] @ solution[:, :start]
        solution[:, block] = np.linalg.solve(lower[:, block, block], right[:, block] - known)
    return solution
