"""A batch of rows, as the mathematics sees it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.columns.labels import Keys, Labels


@dataclass(frozen=True)
class Rows:
    size: int
    columns: Sequence[Array] | Array  # the layout's numeric columns
    labels: Mapping[str, Labels]
    weights: Array | None = None
    remainders: Mapping[int, Array] = field(default_factory=dict)  # what rounding to float64 took from some columns
    compiled: bool = False  # whether grouped sums of these rows take the compiled loop

    @property
    def matrix(self) -> Array:
        """The columns as the rows of one array."""
        return np.ascontiguousarray(self.columns, np.float64).reshape(len(self.columns), self.size)

    def keys(self, factors: Iterable[str]) -> Keys:
        return tuple(self.labels[factor] for factor in factors)

    def unweighted(self, columns: Sequence[Array]) -> Rows:
        """Other columns for the same rows."""
        return Rows(self.size, columns, self.labels, compiled=self.compiled)

    def take(self, index: Array | slice) -> Rows:
        return Rows(
            len(range(self.size)[index] if isinstance(index, slice) else index),
            [column[index] for column in self.columns],
            {factor: labels.take(index) for factor, labels in self.labels.items()},
            None if self.weights is None else self.weights[index],
            {column: values[index] for column, values in self.remainders.items()},
            self.compiled,
        )
