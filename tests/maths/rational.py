"""Least squares in exact rational arithmetic: the oracle for regpipe's digits."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np


def rational(values):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(values).astype(object))


@dataclass
class Sweep:
    """The sweep operator on the weighted cross products of some columns, of which the last is the response."""

    columns: np.ndarray
    weights: np.ndarray

    def __post_init__(self):
        self.products = (self.columns.T * self.weights) @ self.columns
        self.norms = np.sqrt(np.diagonal(self.products).astype(float))
        self.kept = []

    def left_of(self, j):
        """The norm of a column's residual on the kept ones, as a share of the norms of all that went into it."""
        size = self.norms[j] + np.abs(self.products[self.kept, j].astype(float)) @ self.norms[self.kept]
        return float(self.products[j, j]) ** 0.5 / size if size else 0.0

    def keep(self, j):
        pivot, row = self.products[j, j], self.products[j].copy()
        self.products -= np.outer(row, row / pivot)
        self.products[j] = self.products[:, j] = row / pivot
        self.products[j, j] = -1 / pivot
        self.kept.append(j)

    @property
    def estimates(self):
        return self.products[self.kept, -1]

    @property
    def rss(self):
        return self.products[-1, -1]

    def variances(self, clusters=None):
        """With iid errors; or with each row's cluster, the sandwich's, before its small-sample factor."""
        bread, x = -self.products[np.ix_(self.kept, self.kept)], self.columns[:, self.kept]
        if clusters is None:
            return np.diagonal(bread).astype(float) * float(self.rss / (len(x) - len(self.kept)))
        scores = x * (self.weights * (self.columns[:, -1] - x @ self.estimates))[:, None]
        sums = np.array([scores[clusters == cluster].sum(axis=0) for cluster in np.unique(clusters)])
        return ((sums @ bread).astype(float) ** 2).sum(axis=0)
