"""Arithmetic on columns, as written inside `I(...)` and `log(...)`."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from msgspec import Struct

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

    def evaluate(self, columns: Mapping[str, Array]) -> Array:
        if self.operation == "column":
            return columns[self.text]
        if self.operation == "number":
            return np.array(float(self.text))
        return _OPERATIONS[self.operation](*(argument.evaluate(columns) for argument in self.arguments))


def product(factors: list[Expression]) -> Expression:
    result = factors[0]
    for factor in factors[1:]:
        result = Expression("*", f"{result.text}:{factor.text}", (result, factor))
    return result
