"""How a model does on rows that it was not fitted to, beside those rows' own best fit.

A stack here holds one Gram matrix for each partition, over the columns of Z, about one origin.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import scipy

from regpipe.maths.arrays import Array, quadratic, ratio
from regpipe.maths.columns.frame import CONSTANT, Frame
from regpipe.maths.equations.orthogonalise import least_squares, orthogonalise

MIN_PARTITIONS_BESIDE_BREAK = 4
_CHUNK_BYTES = 2**22

type Mapper = Callable[[Callable[[slice], Any], list[slice]], Iterable[Any]]
"""`map`, perhaps on threads."""


@dataclass(frozen=True)
class Comparison:
    """Each array is partitions × responses."""

    mean_error: Array
    loss: Array
    best_loss: Array
    regret: Array
    relative_regret: Array
    relative_regret_in_slopes: Array  # what would be left if the partition had its own intercept
    p_value: Array
    freed: Array  # how many coefficients the model lacked, and was given free


@dataclass(frozen=True)
class Fits:
    """Least squares for a stack."""

    residual: Array  # y - Xβ̂ as a combination of the columns: partitions × columns × responses
    rss: Array
    rank: Array  # partitions × 1


def fit_each(frame: Frame, stack: Array) -> Fits:
    fitted = least_squares(stack[:, frame.used, frame.used], frame.term_count)
    residual = np.zeros((len(stack), frame.size, frame.layout.responses))
    residual[:, frame.terms] = -fitted.coefficients
    residual[:, frame.responses] = np.eye(frame.layout.responses)
    return Fits(residual, fitted.rss, fitted.rank[:, None])


def with_free_directions(gram: Array, residual: Array, free: Array) -> tuple[Array, int]:
    """The residual after the best move along the columns of `free`, and how many of them count."""
    columns = np.concatenate([free, residual], axis=1)
    products = columns.T @ gram @ columns
    noise = 1e-12 * (free**2).T @ np.diagonal(gram)
    kept = np.append(np.diagonal(products)[: free.shape[1]] > noise, np.ones(residual.shape[1], bool))
    fitted = least_squares((products * np.outer(kept, kept))[None], free.shape[1])
    return residual - free @ fitted.coefficients[0], int(fitted.rank[0])


def compare(
    stack: Array, m: Array, residual: Array, freed: Array, own: Fits, rest: Fits, whole: Fits, n: int, rounding: Array
) -> Comparison:
    """`own`, `rest` and `whole` fit each partition, the other rows, and all n. `rounding` is a negligible loss."""
    m = m[:, None]
    loss, best = ratio(quadratic(stack, residual), m), ratio(own.rss, m * (m > own.rank))
    regret = np.maximum(loss - best, 0)
    variance = np.maximum(ratio(own.rss, m - own.rank), rounding)
    relative = ratio(regret - ratio(variance * (own.rank - freed[:, None]), m), variance)
    relative = np.where(regret <= rounding, np.minimum(relative, 0), relative)
    weight = stack[:, CONSTANT, CONSTANT, None]
    mean_error = ratio((stack[:, CONSTANT, None] @ residual)[:, 0], weight)
    return Comparison(
        mean_error,
        loss,
        best,
        regret,
        relative,
        relative - ratio(weight * mean_error**2, m * variance),  # a mean is per unit of weight, and a loss per row
        np.where(np.isnan(regret), np.nan, chow_test(whole, own, rest, n, rounding)),
        np.broadcast_to(freed[:, None], loss.shape),
    )


def chow_test(whole: Fits, first: Fits, second: Fits, n: int, rounding: Array) -> Array:
    """The p-value of two sets of rows sharing their coefficients."""
    apart, ranks = first.rss + second.rss, first.rank + second.rank
    variance = np.maximum(ratio(apart, n - ranks), rounding)
    statistic = ratio(np.maximum(whole.rss - apart, 0), (ranks - whole.rank) * variance)
    return scipy.special.fdtrc(ranks - whole.rank, n - ranks, statistic)


def fixed_model_test(comparison: Comparison, own: Fits, m: Array, rounding: Array) -> Array:
    """The p-value of the rows having the model's coefficients, taken as exact. It needs no other rows."""
    m = m[:, None]
    tested, variance = own.rank - comparison.freed, np.maximum(ratio(own.rss, m - own.rank), rounding)
    return scipy.special.fdtrc(tested, m - own.rank, ratio(m * comparison.regret, tested * variance))


def held_out(
    frame: Frame,
    stack: Array,
    m: Array,
    whole: Fits,
    rounding: Array,
    mapper: Mapper,
    refit: Callable[[Array], Array] | None = None,
) -> tuple[Comparison, Array]:
    """Each partition under the model of all the others; and that model's residual.

    `refit` gives the residuals of an estimator other than least squares for a stack.
    """

    def compare_chunk(chunk: slice) -> tuple[Comparison, Array]:
        others = _sums(stack, np.arange(len(stack)) != np.arange(len(stack))[chunk, None])
        own, rest = fit_each(frame, stack[chunk]), fit_each(frame, others)
        residual, freed = refit(others) if refit else rest.residual, np.zeros(len(others), int)
        for index in np.flatnonzero(rest.rank < whole.rank):
            unknown = _undetermined(frame, others[index])
            residual[index], freed[index] = with_free_directions(stack[chunk][index], residual[index], unknown)
        residual[m[chunk] == m.sum()] = np.nan  # no other rows, so no model
        return compare(stack[chunk], m[chunk], residual, freed, own, rest, whole, m.sum(), rounding), residual

    found, residuals = zip(*mapper(compare_chunk, chunks(stack, len(stack))))
    joined = (np.concatenate([getattr(part, field.name) for part in found]) for field in fields(Comparison))
    return Comparison(*joined), np.concatenate(residuals)


@dataclass(frozen=True)
class Break:
    """Each array runs over the responses."""

    first_after: Array
    loss: Array
    best_loss: Array
    relative_regret: Array


def best_break(frame: Frame, stack: Array, n: int, whole: Fits, rounding: Array, mapper: Mapper) -> Break | None:
    splits = np.arange(MIN_PARTITIONS_BESIDE_BREAK, len(stack) - MIN_PARTITIONS_BESIDE_BREAK + 1)
    if not len(splits):
        return None
    before = np.arange(len(stack)) < splits[:, None]
    sides = np.concatenate([before, ~before])
    fits = list(mapper(lambda chunk: fit_each(frame, _sums(stack, sides[chunk])), chunks(stack, len(sides))))
    rss = np.concatenate([own.rss for own in fits]).reshape(2, len(splits), -1).sum(axis=0)
    ranks = np.concatenate([own.rank for own in fits]).reshape(2, len(splits)).sum(axis=0)
    best = np.argmin(rss, axis=0)
    apart, ranks = np.minimum(np.min(rss, axis=0), whole.rss[0]), ranks[best]
    variance = np.maximum(ratio(apart, n - ranks), rounding)
    relative = ratio(whole.rss[0] - apart - variance * (ranks - whole.rank[0]), n * variance)
    return Break(splits[best], whole.rss[0] / n, apart / n, relative)


def chunks(stack: Array, count: int) -> list[slice]:
    step = max(1, _CHUNK_BYTES // stack[0].nbytes)
    return [slice(start, start + step) for start in range(0, count, step)]


def _sums(stack: Array, chosen: Array) -> Array:
    """The sum of the partitions in each row of `chosen`.

    Taking one partition from the total would be quicker, but would cancel everything if its units were wrong.
    """
    return (chosen.astype(float) @ stack.reshape(len(stack), -1)).reshape(-1, *stack.shape[1:])


def _undetermined(frame: Frame, gram: Array) -> Array:
    """The directions in which some rows say nothing about the coefficients, such as a level that they lack."""
    found = orthogonalise(gram[None, frame.terms, frame.terms], frame.term_count)
    directions = np.zeros((frame.size, int(found.aliased.sum())))
    directions[frame.terms] = found.in_z[0, found.aliased[0]].T
    return directions
