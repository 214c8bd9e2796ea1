"""Which partitions stand out from their peers. Real partitions always differ, so a significance test is not enough."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from regpipe.maths.arrays import Array, ratio

MIN_PEERS = 8
OUTLIER_MADS = 4
SIGNIFICANCE = 0.01
EXCESS_DROPPED = 0.25


@dataclass(frozen=True)
class Evidence:
    """Each array runs over partitions."""

    n: Array
    n_dropped: Array
    loss: Array
    relative_regret: Array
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


def centre_and_spread(values: Array) -> tuple[float, float]:
    """The median and the scaled MAD of the values that are known."""
    known = values[np.isfinite(values)]
    if not len(known):
        return np.nan, np.nan
    median = float(np.median(known))
    return median, 1.4826 * float(np.median(np.abs(known - median)))


def find_drift(own: Evidence, peers: Evidence, threshold: float, rounding: float) -> Drift:
    count = int(np.isfinite(peers.loss).sum())
    coefficients = (own.relative_regret > threshold) & (own.p_value < SIGNIFICANCE / max(count, 1))
    usual_loss = centre_and_spread(peers.loss)[0]
    loss = np.zeros(len(own.n), bool)
    if count >= MIN_PEERS:
        floor = max(threshold, 1e-9)
        coefficients &= _is_outlier(*(np.maximum(side.relative_regret, 0) + floor for side in (own, peers)))
        # Noise in a mean of m squares, with room for tails three times as heavy as the Gaussian's.
        freedom = np.maximum(own.n, 1) / 3
        noise = special.chdtri(freedom, SIGNIFICANCE / count) / freedom
        loss = _is_outlier(own.loss, peers.loss) & (own.loss > (usual_loss + rounding) * (1 + threshold) * noise)
    usual_dropped = float(np.nan_to_num(centre_and_spread(peers.dropped_share)[0]))
    return Drift(coefficients, loss, own.dropped_share > usual_dropped + EXCESS_DROPPED, usual_loss, usual_dropped)


def _is_outlier(values: Array, peers: Array) -> Array:
    tiny = np.finfo(float).tiny
    median, spread = centre_and_spread(np.log(np.maximum(peers, tiny)))
    return np.log(np.maximum(values, tiny)) > median + OUTLIER_MADS * spread
