"""Solving (DᵀWD)α = b. Groups share no level, so one solve serves them all.

The largest effect is eliminated exactly, which is all for one effect. Conjugate gradients solve for the others. They
need a step for each link of a chain, so a panel on which they are slow has its thinly linked levels eliminated too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from regpipe.errors import DataError
from regpipe.maths.arrays import ROUNDOFF, Array, ratio
from regpipe.maths.equations.absorb.panel import Panel

MAX_ITERATIONS = 50_000
PLAIN_ITERATIONS = 1000  # which are given up once their pace shows that so many will not do

_TOLERANCE = 1e-11
_FIRST_ITERATIONS = 30
# Levels are eliminated in order of their neighbours, within these multiples of the matrix's entries.
_NEIGHBOURS = (3, 5, 8, 12, 18, 27, 40, 60, 90, 135, 200)
_MOST_FILL, _MOST_WORK = 3, 20
_WORTH_A_ROUND = 5
# DᵀWD is singular, so some pivots are only rounding. None is taken as less than this share of its level's weight.
_LEAST_PIVOT = 1e-6


def solve(panel: Panel, right: Array) -> tuple[Array, Array]:
    """α, and what is left of b. Each group's part of each column of b should come from values of unit norm."""
    largest = max(range(len(panel.tables)), key=lambda i: len(panel.tables[i]))
    main, weight = panel.spans[largest], panel.weight[:, None]

    def completed(effects: Array, right: Array | float) -> tuple[Array, Array]:
        """The effects with the largest one solved exactly given the others, and DᵀWD times them."""
        others = [(block, effects[panel.spans[j]]) for (i, j), block in panel.pairs.items() if i == largest]
        effects[main] = (right - sum(block @ own for block, own in others if own.any())) / weight[main]
        product = weight * effects
        product[main] = right
        for (i, j), block in panel.pairs.items():
            if i != largest:
                product[panel.spans[i]] += block @ effects[panel.spans[j]]
        return effects, product

    def converges(guess: Callable[[Array], Array], iterations: int, patient: bool) -> bool:
        direction, previous = np.zeros_like(right), np.zeros(right.shape[1])
        start, goal = _dots(residual, residual / weight).max(), _TOLERANCE**2 * panel.frame.group_count
        for done in range(iterations):
            left = _dots(residual, residual / weight)
            if not (unsolved := left > goal).any():
                return True
            if not patient and done > _FIRST_ITERATIONS and left.max() > start * (goal / start) ** (done / iterations):
                break
            error = _dots(residual, guessed := guess(residual))
            direction, product = completed(guessed + ratio(error, previous, 0) * direction, 0.0)
            step = unsolved * ratio(error, _dots(direction, product), 0)
            solution[:] += step * direction
            residual[:] -= step * product
            previous = error * unsolved
        return False

    solution, product = completed(np.zeros_like(right), right[main])
    residual = right - product
    quick = converges(lambda left: left / weight, PLAIN_ITERATIONS, patient=False)
    if quick or converges(_Elimination(panel), MAX_ITERATIONS, patient=True):
        return solution, residual
    raise DataError(
        f"The effects of {' and '.join(panel.frame.layout.absorbed)} did not converge in {MAX_ITERATIONS:,} "
        "iterations, because few rows link their levels. Absorb fewer effects, or coarser ones."
    )


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right)


class _Elimination:
    """An approximate inverse of DᵀWD: exact on chains, trees and bands, and diagonal on the well-linked rest.

    Each round eliminates levels that have few neighbours and are not each other's.
    """

    def __init__(self, panel: Panel) -> None:
        from scipy.sparse import block_array, diags_array

        effects = range(len(panel.tables))
        diagonals = [diags_array(panel.weight[span]) for span in panel.spans]
        matrix = block_array([[panel.pairs.get((i, j), diagonals[i]) for j in effects] for i in effects], format="csr")
        self.matrix, self.levels = matrix, np.arange(len(panel.weight))  # what is left
        self.weight, self.pivots = panel.weight, panel.weight.copy()
        self.rounds: list[tuple[Array, Array, Any]] = []  # the levels gone, their neighbours and the multipliers
        for most in _NEIGHBOURS:
            if self.matrix.nnz <= _MOST_FILL * matrix.nnz:
                self._thin_out(most, _MOST_WORK * matrix.nnz)

    def _thin_out(self, most_neighbours: int, work: int) -> None:
        random = np.random.default_rng(0)
        while work > 0 and self.matrix.nnz:
            indices, starts = self.matrix.indices, self.matrix.indptr
            neighbours, work = np.diff(starts) - 1, work - self.matrix.nnz
            turn = np.where(neighbours <= most_neighbours, random.random(len(neighbours)), np.inf)
            chosen = np.isfinite(turn) & (turn <= np.minimum.reduceat(turn[indices], starts[:-1]))
            if chosen.sum() < _WORTH_A_ROUND:  # such as the two ends of a band that is wider
                return
            self._eliminate(np.flatnonzero(chosen), np.flatnonzero(~chosen))

    def _eliminate(self, gone: Array, kept: Array) -> None:
        from scipy.sparse import diags_array

        rest = self.matrix[kept]
        links = rest[:, gone]
        multipliers = links @ diags_array(1 / self.pivots[self.levels[gone]])
        linked = np.flatnonzero(np.diff(multipliers.indptr))
        self.rounds.append((self.levels[gone], self.levels[kept[linked]], multipliers[linked]))
        self.levels = self.levels[kept]
        least = _LEAST_PIVOT * self.weight[self.levels]
        trace = diags_array(ROUNDOFF * least)  # so that no row is ever empty
        self.matrix = rest[:, kept] - multipliers @ links.T + trace
        self.pivots[self.levels] = np.maximum(self.matrix.diagonal(), least)

    def __call__(self, right: Array) -> Array:
        solution = np.empty_like(right)
        for column, target in zip(right.T, solution.T):
            values = column.copy()
            for gone, linked, multipliers in self.rounds:
                values[linked] -= multipliers @ values[gone]
            values /= self.pivots
            for gone, linked, multipliers in reversed(self.rounds):
                values[gone] -= multipliers.T @ values[linked]
            target[:] = values
        return solution
