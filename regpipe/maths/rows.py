"""A batch of rows, as the mathematics sees it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.labels import Keys, Labels


@dataclass(frozen=True)
class Rows:
    size: int
    columns: Sequence[Array] | Array
    labels: Mapping[str, Labels]
    weights: Array | None = None

    @property
    def matrix(self) -> Array:
        """The columns as the rows of one array."""
        return np.ascontiguousarray(self.columns, np.float64).reshape(len(self.columns), self.size)

    def keys(self, factors: Iterable[str]) -> Keys:
        return tuple(self.labels[factor] for factor in factors)

    def take(self, index: Array) -> Rows:
        return Rows(
            len(index),
            [column[index] for column in self.columns],
            {factor: labels.take(index) for factor, labels in self.labels.items()},
            None if self.weights is None else self.weights[index],
        )
