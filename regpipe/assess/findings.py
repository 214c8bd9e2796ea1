"""Rows of the `regret` and `directions` tables, before they are Arrow."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regpipe.maths.arrays import Array, ratio
from regpipe.maths.columns.frame import Frame
from regpipe.maths.equations.coordinates import Moments


@dataclass(frozen=True)
class Finding:
    """Each column broadcasts to rows × responses. With `per_group`, the rows are the groups."""

    kind: str
    columns: dict[str, Any]
    rows: int = 1
    per_group: bool = False


def not_computed(kind: str, why: str, **columns: Any) -> Finding:
    return Finding(kind, {"note": why, **columns})


@dataclass(frozen=True, eq=False)
class SecondMoment:
    """Σ = E[xxᵀ] for each group. With an intercept the mean is kept apart, since an offset would swamp the rest."""

    terms: list[str]
    products: Array  # groups × terms × terms, about the mean if there is one
    mean: Array | None  # groups × terms

    @classmethod
    def of(cls, terms: list[str], frame: Frame, moments: Moments, n: Array) -> SecondMoment:
        """Σ w·xxᵀ/n."""
        share = ratio(moments.weight, n, 0)[:, None]
        products = (moments.covariance if frame.layout.intercept else moments.second())[:, frame.terms, frame.terms]
        mean = moments.mean[:, frame.terms] * np.sqrt(np.maximum(share, 0)) if frame.layout.intercept else None
        return cls(terms, products * share[:, :, None], mean)

    @property
    def slopes(self) -> slice:
        return slice(int(self.mean is not None), None)

    @property
    def covariance(self) -> Array:
        return self.products[:, self.slopes, self.slopes]


@dataclass(frozen=True)
class Departure:
    """A regret δᵀΣδ, as the `directions` table needs it."""

    kind: str
    sigma: SecondMoment
    difference: Array  # δ: groups × terms × responses
