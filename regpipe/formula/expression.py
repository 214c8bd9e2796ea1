"""Arithmetic on columns, as written inside `I(...)` and `log(...)`."""

from collections.abc import Callable, Container, Iterator, Mapping
from fractions import Fraction

import numpy as np
from msgspec import Struct

from regpipe.maths import exact
from regpipe.maths.arrays import Array

FUNCTIONS: dict[str, Callable[..., Array]] = {
    "I": np.positive,
    "log": np.log,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
_OPERATIONS = FUNCTIONS | {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "negate": np.negative,
}
_EXACT_OPERATIONS: dict[str, Callable[..., exact.Pair]] = {
    "I": lambda value: value,
    "+": exact.add,
    "-": exact.subtract,
    "*": exact.multiply,
    "/": exact.divide,
    "negate": exact.negate,
}


class Expression(Struct, frozen=True):
    """`operation` is "column", "number", a function or an operator. `text` is the name that it gives its term."""

    operation: str
    text: str
    arguments: tuple[Expression, ...] = ()

    def columns(self) -> Iterator[str]:
        if self.operation == "column":
            yield self.text
        for argument in self.arguments:
            yield from argument.columns()

    def uses(self, operations: Container[str]) -> bool:
        return self.operation in operations or any(argument.uses(operations) for argument in self.arguments)

    def summed_columns(self) -> Iterator[str]:
        """The columns that are added or subtracted, which can cancel all the digits that float64 has of them."""
        if self.operation in ("+", "-"):
            yield from self.columns()
        else:
            yield from (name for argument in self.arguments for name in argument.summed_columns())

    def evaluate(self, columns: Mapping[str, Array], remainders: Mapping[str, Array]) -> Array:
        """`remainders` has what float64 lacks of some columns."""
        if self.operation == "column":
            return columns[self.text]
        if self.operation == "number":
            return np.array(float(self.text))
        value = _OPERATIONS[self.operation](*(argument.evaluate(columns, remainders) for argument in self.arguments))
        if self.operation in ("+", "-") and not remainders.keys().isdisjoint(self.columns()):
            finer = self._evaluate_exactly(columns, remainders)[0]
            return np.where(np.isfinite(finer), finer, value)
        return value

    def _evaluate_exactly(self, columns: Mapping[str, Array], remainders: Mapping[str, Array]) -> exact.Pair:
        if self.operation in _EXACT_OPERATIONS:
            arguments = (argument._evaluate_exactly(columns, remainders) for argument in self.arguments)
            value = _EXACT_OPERATIONS[self.operation](*arguments)
            return exact.without_noise(value, self._size(columns)) if self.operation in ("+", "-") else value
        if self.operation == "number" and self.text != "inf":
            return exact.pair_of(Fraction(self.text))
        remainder = remainders.get(self.text) if self.operation == "column" else None
        return self.evaluate(columns, remainders), np.zeros(()) if remainder is None else remainder

    def _size(self, columns: Mapping[str, Array]) -> Array:
        """The value if nothing cancelled."""
        if self.operation in ("+", "-", "negate"):
            return sum((argument._size(columns) for argument in self.arguments), np.zeros(()))
        return np.abs(self.evaluate(columns, {}))


def product(factors: list[Expression]) -> Expression:
    result = factors[0]
    for factor in factors[1:]:
        result = Expression("*", f"{result.text}:{factor.text}", (result, factor))
    return result
