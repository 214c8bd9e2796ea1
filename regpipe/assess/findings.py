"""Rows of the `regret` and `directions` tables, before they are Arrow."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regpipe.maths.arrays import Array, ratio
from regpipe.maths.columns.frame import Frame
from regpipe.maths.equations.coordinates import Moments
from regpipe.maths.regret.directions import Directions


@dataclass(frozen=True)
class Finding:
    """Each column broadcasts to rows × responses. With `per_group`, the rows are the groups."""

    kind: str
    columns: dict[str, Any]
    rows: int = 1
    per_group: bool = False


def not_computed(kind: str, why: str, **columns: Any) -> Finding:
    return Finding(kind, {"note": why, **columns})


@dataclass(frozen=True)
class Split:
    """A kind's regret by direction. Each array is groups × directions × responses, or broadcasts to it."""

    kind: str
    variance: Array
    regret: Array
    leading: Array  # groups × directions × a few: indices into `terms`, or -1
    terms: list[str]


class Splitter:
    """With an intercept, it rotates the centred covariance and adds a row for the mean, which an offset would swamp."""

    def __init__(self, terms: list[str], second_moment: Array, mean: Array | None) -> None:
        """With a `mean`, the first term is the intercept, and `second_moment` is centred."""
        self.terms, self.mean, self.start = terms, mean, int(mean is not None)
        self.directions = Directions(second_moment[:, self.start :, self.start :])

    def split(self, kind: str, difference: Array) -> Split:
        directions = self.directions
        variance, regret = directions.variances[:, :, None], directions.shares(difference[:, self.start :])
        leading = directions.leading_terms()
        if self.mean is not None:
            regret = np.concatenate([(self.mean[:, None] @ difference) ** 2, regret], axis=1)
            variance = np.concatenate([self.mean[:, :1, None] ** 2, variance], axis=1)
            leading = np.pad(
                np.where(leading < 0, -1, leading + 1),
                ((0, 0), (1, 0), (0, 0 if leading.shape[2] else 1)),
                constant_values=-1,
            )
            leading[:, 0, 0] = 0
        return Split(kind, variance, regret, leading, self.terms)


def splitter_of(terms: list[str], frame: Frame, moments: Moments, n: Array) -> Splitter:
    """For Σ̂ = Σ w·xxᵀ/n."""
    share = ratio(moments.weight, n, 0)[:, None]
    products = (moments.covariance if frame.layout.intercept else moments.second())[:, frame.terms, frame.terms]
    mean = moments.mean[:, frame.terms] * np.sqrt(np.maximum(share, 0)) if frame.layout.intercept else None
    return Splitter(terms, products * share[:, :, None], mean)
