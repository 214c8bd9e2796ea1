"""A drift flag in words: what happened, and to which term."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.maths.arrays import Array, diagonal, outer, ratio
from regpipe.maths.columns.frame import CONSTANT
from regpipe.maths.equations.coordinates import Coordinates
from regpipe.maths.regret.compare import Comparison
from regpipe.maths.regret.drift import OUTLIER_MADS, Drift, centre_and_spread
from regpipe.maths.statistic import Statistic

_NOTABLE_SPREAD = np.log(1.4)
_PEERS_SAMPLED = 100


@dataclass(frozen=True)
class Narrator:
    coordinates: Coordinates
    names: list[str]  # by position
    peers: list[Statistic]
    grams: Array  # a stack that adds up to all rows
    threshold: float

    def note(
        self, drift: Drift, comparison: Comparison, at: tuple[int, int], own: Statistic, gram: Array, residual: Array
    ) -> list[str]:
        """`at` is the partition and the response; `residual` is that of the model under test."""
        index, said = at[0], []
        if drift.loss[index] or drift.coefficients[index]:
            said += self.flat_terms(own)[:1] or self._moved_term(own)
            if drift.loss[index]:
                said.append(f"the error is {ratio(comparison.loss[at], drift.usual_loss, np.inf):.3g} times the usual")
            if drift.coefficients[index]:
                said.append(self._moved_coefficient(gram, residual[:, at[1]], comparison, at))
            elif len(said) == 1:
                said.append(f"{self.names[self.coordinates.frame.responses][at[1]]} is noisier, with no term to blame")
        if drift.dropped[index]:
            column, missing = max(own.tally.dropped_by_column.items(), key=lambda entry: entry[1])
            total = own.n + own.tally.dropped
            share = "all rows" if missing == total else f"{missing / total:.0%} of rows"
            said.append(f"{column} is missing in {share}; usually {drift.usual_dropped:.0%} are dropped")
        return said

    def flat_terms(self, own: Statistic) -> list[str]:
        """The terms that usually vary within a partition, and do not in this one."""
        (mean, spread), usual = self._profile(own), self._usual
        flat = usual.varies & (spread <= 1e-6 * usual.spread)
        value = np.where(np.abs(mean) <= 1e-6 * usual.spread, 0, mean)
        return [f"{self._plain_names[j]} is {value[j]:.6g} in every row" for j in np.flatnonzero(flat)]

    def _moved_term(self, own: Statistic) -> list[str]:
        """The term whose spread, or else whose mean, is furthest from the usual, if any is far."""
        (mean, spread), usual = self._profile(own), self._usual
        change = np.where(usual.varies, ratio(spread, usual.spread), 1)
        scatter = OUTLIER_MADS * ratio(usual.spread_scatter, usual.spread, 0)
        spread_scores = np.abs(np.log(change)) / np.maximum(_NOTABLE_SPREAD, scatter)
        if spread_scores.max(initial=0) > 1:
            j = spread_scores.argmax()
            return [f"the spread of {self._plain_names[j]} is {change[j]:.3g} times the usual (another unit?)"]
        mean_scores = ratio(np.abs(mean - usual.mean), np.maximum(usual.spread, OUTLIER_MADS * usual.mean_scatter), 0)
        if mean_scores.max(initial=0) > 1:
            j = mean_scores.argmax()
            return [f"the mean of {self._plain_names[j]} is {mean[j]:.4g}, usually {usual.mean[j]:.4g}"]
        return []

    def _moved_coefficient(self, gram: Array, residual: Array, comparison: Comparison, at: tuple[int, int]) -> str:
        frame = self.coordinates.frame
        # The step to the partition's own fit. A touch of all the rows decides whatever its own leave open.
        whole = self.grams.sum(axis=0)
        blend = (gram + whole * (1e-6 * gram[CONSTANT, CONSTANT] / whole[CONSTANT, CONSTANT]))[frame.terms, frame.terms]
        shrink = ratio(1, np.sqrt(diagonal(blend)), 0)
        inverse = np.linalg.pinv(blend * outer(shrink, shrink), 1e-13, hermitian=True) * outer(shrink, shrink)
        to_users = self.coordinates.z_in_x[0, frame.terms, frame.terms]
        step = to_users @ inverse @ (gram @ residual)[frame.terms]
        scores = ratio(step**2, np.vecdot(to_users @ inverse, to_users), 0)
        if frame.layout.intercept:
            scores[CONSTANT], mean_error = 0, comparison.mean_error[at]
            if not (scores.any() and comparison.relative_regret_in_slopes[at] > self.threshold / 2):
                response, side = self.names[frame.responses][at[1]], "higher" if mean_error > 0 else "lower"
                return f"{response} is {abs(mean_error):.3g} {side} than predicted (Intercept)"
        term = int(scores.argmax())
        name, model = self.names[frame.terms][term], -(self.coordinates.z_in_x[0] @ residual)[frame.terms][term]
        return f"the coefficient of {name} is {model + step[term]:.3g} here, against {model:.3g}"

    @cached_property
    def _plain_names(self) -> list[str]:
        return [self.names[position] for position in self.coordinates.frame.plain_terms]

    def _profile(self, own: Statistic) -> tuple[Array, Array]:
        """The plain terms' means and standard deviations."""
        table, terms = own.table(()), self.coordinates.frame.layout.term_columns
        return table.means()[0, terms], np.sqrt(table.squares()[0, terms] / table.weight)

    @cached_property
    def _usual(self) -> _Usual:
        filled = [peer for peer in self.peers if peer.n]
        means, spreads = np.array(
            [self._profile(peer) for peer in filled[:: 1 + len(filled) // _PEERS_SAMPLED]]
        ).swapaxes(0, 1)
        (mean, mean_scatter), (spread, spread_scatter) = centre_and_spread(means), centre_and_spread(spreads)
        return _Usual(mean, mean_scatter, spread, spread_scatter, spread > 1e-6 * np.abs(means - mean).max(axis=0))


@dataclass(frozen=True)
class _Usual:
    """Medians over the peers, and their MADs."""

    mean: Array
    mean_scatter: Array
    spread: Array
    spread_scatter: Array
    varies: Array  # within a partition, which a key does not
