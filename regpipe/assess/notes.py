"""A drift flag in words: what happened, and to which term."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.maths.arrays import Array, diagonal, outer, ratio
from regpipe.maths.coordinates import Coordinates
from regpipe.maths.regret.compare import Comparison
from regpipe.maths.regret.drift import OUTLIER_MADS, Drift, centre_and_spread
from regpipe.maths.statistic import Tally

_NOTABLE_SPREAD = np.log(1.4)


@dataclass(frozen=True)
class Narrator:
    coordinates: Coordinates
    names: list[str]  # by position
    peers: Array  # a stack of Gram matrices
    threshold: float

    def note(
        self,
        drift: Drift,
        comparison: Comparison,
        at: tuple[int, int],
        gram: Array,
        residual: Array,
        n: int,
        tally: Tally,
    ) -> list[str]:
        """`at` is the partition and the response; `residual` is that of the model under test."""
        index, response = at
        findings = []
        if drift.dropped[index]:
            column = max(tally.dropped_by_column, key=tally.dropped_by_column.__getitem__)
            total = n + tally.dropped
            how = (
                "all rows"
                if tally.dropped_by_column[column] == total
                else f"{tally.dropped_by_column[column] / total:.0%} of rows"
            )
            findings.append(f"{column} is missing in {how}; usually {drift.usual_dropped:.0%} are dropped")
        if drift.loss[index]:
            findings.append(f"the error is {ratio(comparison.loss[at], drift.usual_loss, np.inf):.3g} times the usual")
        if drift.loss[index] or drift.coefficients[index]:
            moved = self._moved_column(gram)
            if drift.coefficients[index] or not moved:
                findings.append(
                    self._moved_coefficient(gram, residual[:, response], comparison, at, drift.coefficients[index])
                )
            findings[:0] = moved
        return findings

    @cached_property
    def _usual(self) -> tuple[Array, Array]:
        """The peers' means and standard deviations, one at a time to spare memory."""
        moments = [self.coordinates.moments(gram[None]) for gram in self.peers if gram[0, 0] > 0]
        pairs = np.array([(own.mean[0], np.sqrt(own.variance[0])) for own in moments])
        return pairs[:, 0], pairs[:, 1]

    def _moved_column(self, gram: Array) -> list[str]:
        """The plain term whose spread or mean is furthest from its peers', if any is far."""
        frame, moments = self.coordinates.frame, self.coordinates.moments(gram[None])
        best, said = 1.0, []
        for position in frame.plain[: -frame.layout.responses]:
            name, mean, spread = self.names[position], moments.mean[0, position], np.sqrt(moments.variance[0, position])
            usual_mean, mean_scatter = centre_and_spread(self._usual[0][:, position])
            usual_spread, spread_scatter = centre_and_spread(self._usual[1][:, position])
            if not usual_spread > 1e-6 * np.abs(self._usual[0][:, position] - usual_mean).max():
                continue  # constant within partitions, as a key is
            if spread <= 1e-6 * max(usual_spread, abs(mean - usual_mean)):
                value = 0 if abs(mean) <= 1e-9 * max(usual_spread, abs(usual_mean)) else mean
                return [f"{name} is {value:.6g} in every row"]
            change = spread / usual_spread
            if (
                score := abs(np.log(change)) / max(_NOTABLE_SPREAD, OUTLIER_MADS * spread_scatter / usual_spread)
            ) > best:
                best, said = score, [f"the spread of {name} is {change:.3g} times the usual (another unit?)"]
            if score <= 1 and (score := abs(mean - usual_mean) / max(usual_spread, OUTLIER_MADS * mean_scatter)) > best:
                best, said = score, [f"the mean of {name} is {mean:.4g}, usually {usual_mean:.4g}"]
        return said

    def _moved_coefficient(
        self, gram: Array, residual: Array, comparison: Comparison, at: tuple[int, int], moved: bool
    ) -> str:
        frame = self.coordinates.frame
        response = self.names[frame.responses][at[1]]
        if not moved:
            return f"{response} is noisier, with no coefficient to blame"
        # The step to the partition's own fit. A touch of the peers decides whatever its own rows leave open.
        whole = self.peers.sum(axis=0)
        blend = (gram + whole * (1e-6 * gram[0, 0] / whole[0, 0]))[frame.terms, frame.terms]
        shrink = ratio(1, np.sqrt(diagonal(blend)), 0)
        inverse = np.linalg.pinv(blend * outer(shrink, shrink), 1e-13, hermitian=True) * outer(shrink, shrink)
        to_users = self.coordinates.matrix[0, frame.terms, frame.terms]
        step = to_users @ inverse @ (gram @ residual)[frame.terms]
        scores = ratio(step**2, np.vecdot(to_users @ inverse, to_users), 0)
        mean_error = comparison.mean_error[at]
        in_slopes = comparison.relative_regret[at] - ratio(mean_error**2, comparison.best_loss[at], 0)
        if frame.layout.intercept:
            scores[0] = 0
            if not (scores.any() and in_slopes > self.threshold / 2):
                side = "higher" if mean_error > 0 else "lower"
                return f"{response} is {abs(mean_error):.3g} {side} than predicted (Intercept)"
        term = int(scores.argmax())
        model = -(self.coordinates.matrix[0] @ residual)[frame.terms][term]
        return (
            f"the coefficient of {self.names[frame.terms][term]} is {model + step[term]:.3g} here, against {model:.3g}"
        )
