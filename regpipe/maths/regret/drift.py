"""Which partitions stand out from their peers. Real partitions always differ, so a significance test is not enough."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from regpipe.maths.arrays import Array, ratio

MIN_PEERS = 8
OUTLIER_MADS = 4
SIGNIFICANCE = 0.01
GROSS_LOSS = 10
EXCESS_DROPPED = 0.25

_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Evidence:
    """Columns of the `regret` table; each runs over partitions."""

    n: Array
    n_dropped: Array
    mean_error: Array
    loss: Array
    best_loss: Array
    relative_regret: Array
    relative_regret_in_slopes: Array
    p_value: Array

    @property
    def dropped_share(self) -> Array:
        return ratio(self.n_dropped, self.n + self.n_dropped)


@dataclass(frozen=True)
class Drift:
    """Which rule each partition meets."""

    coefficients: Array
    loss: Array
    dropped: Array
    usual_loss: float
    usual_dropped: float

    @property
    def flagged(self) -> Array:
        return self.coefficients | self.loss | self.dropped


def centre_and_spread(values: Array) -> tuple[Array, Array]:
    """The median and the scaled MAD of each column."""
    median = np.median(values, axis=0)
    return median, _MAD_TO_SIGMA * np.median(np.abs(values - median), axis=0)


def find_drift(
    own: Evidence, peers: Evidence, threshold: float, rounding: float, has_flat_term: Callable[[int], bool]
) -> Drift:
    count = int(np.isfinite(peers.loss).sum())
    coefficients = (own.relative_regret > threshold) & (own.p_value < SIGNIFICANCE / max(count, 1))
    usual_loss, usual_dropped = _median(peers.loss), _median(peers.dropped_share)
    # Noise in a mean of m squares, with room for tails three times as heavy as the Gaussian's.
    freedom = np.maximum(own.n, 1) / 3
    noise = scipy.special.chdtri(freedom, SIGNIFICANCE / max(count, 1)) / freedom
    most_loss = (usual_loss + rounding) * (1 + threshold) * noise
    loss = (own.loss > GROSS_LOSS * most_loss) & (0 < count < MIN_PEERS)
    if count >= MIN_PEERS:
        # Real partitions differ most in their level, which would hide a slope that moved.
        pairs = [
            (own.relative_regret, peers.relative_regret),
            (own.relative_regret_in_slopes, peers.relative_regret_in_slopes),
        ]
        floor = max(threshold, 1e-9)
        coefficients &= np.any([_is_outlier(*(np.maximum(side, 0) + floor for side in pair)) for pair in pairs], axis=0)
        outlier = _is_outlier(own.loss, peers.loss)
        for index in np.flatnonzero(own.loss > most_loss):
            loss[index] = outlier[index] or has_flat_term(int(index))
    return Drift(coefficients, loss, own.dropped_share > usual_dropped + EXCESS_DROPPED, usual_loss, usual_dropped)


def _median(values: Array) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else 0.0


def _is_outlier(values: Array, peers: Array) -> Array:
    """On a log scale. Real losses have a long upper tail even there, so the MAD is that of the upper half if wider."""
    values, peers = (np.log(np.maximum(own, np.finfo(float).tiny)) for own in (values, peers))
    distance = peers - (median := _median(peers))
    spread = _MAD_TO_SIGMA * max(_median(np.abs(distance)), _median(distance[distance >= 0]))
    return values > median + OUTLIER_MADS * spread
