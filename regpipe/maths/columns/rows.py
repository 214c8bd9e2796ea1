"""A batch of rows, as the mathematics sees it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.columns.labels import Keys, Labels


@dataclass(frozen=True)
class Rows:
    size: int
    columns: Sequence[Array] | Array
    labels: Mapping[str, Labels]
    weights: Array | None = None
    remainders: Mapping[int, Array] = field(default_factory=dict)  # what rounding to float64 took from some columns

    @property
    def matrix(self) -> Array:
        """The columns as the rows of one array."""
        return np.ascontiguousarray(self.columns, np.float64).reshape(len(self.columns), self.size)

    def keys(self, factors: Iterable[str]) -> Keys:
        return tuple(self.labels[factor] for factor in factors)

    def take(self, index: Array | slice) -> Rows:
        return Rows(
            len(range(self.size)[index] if isinstance(index, slice) else index),
            [column[index] for column in self.columns],
            {factor: labels.take(index) for factor, labels in self.labels.items()},
            None if self.weights is None else self.weights[index],
            {column: values[index] for column, values in self.remainders.items()},
        )
