"""The shape of a model, before any level has been seen."""

import math
from collections.abc import Mapping

from msgspec import Struct, structs


class Block(Struct, frozen=True):
    """The design columns `column × [the row is in this cell]`, for each cell of some categorical factors.

    A block with no factors is a plain number. A factor that is not `full` leaves out its reference level.
    """

    column: int | None
    factors: tuple[str, ...] = ()
    full: tuple[bool, ...] = ()

    def width(self, levels: Mapping[str, int]) -> int:
        return math.prod(max(levels[factor] - (not full), 0) for factor, full in zip(self.factors, self.full))


class Layout(Struct, frozen=True):
    """A batch's numeric columns are `term_columns`, `response_columns`, and then each block's own multiplier."""

    intercept: bool
    blocks: tuple[Block, ...]
    responses: int = 1
    by: tuple[str, ...] = ()
    absorbed: tuple[str, ...] = ()

    @classmethod
    def numeric(cls, terms: int, intercept: bool, responses: int = 1, by: tuple[str, ...] = ()) -> Layout:
        return cls(intercept, tuple(Block(column) for column in range(terms)), responses, by)

    def widened(self, extra: int) -> Layout:
        """With more plain columns after the responses."""
        blocks = tuple(
            structs.replace(block, column=block.column + extra) if block.factors and block.column is not None else block
            for block in self.blocks
        )
        return structs.replace(self, blocks=blocks, responses=self.responses + extra)

    @property
    def categorical(self) -> tuple[Block, ...]:
        return tuple(block for block in self.blocks if block.factors)

    @property
    def factors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(factor for block in self.blocks for factor in block.factors))

    @property
    def plain(self) -> int:
        """How many numeric columns enter the model as they are: the plain terms and the responses."""
        return len(self.blocks) - len(self.categorical) + self.responses

    @property
    def term_columns(self) -> slice:
        return slice(0, self.plain - self.responses)

    @property
    def response_columns(self) -> slice:
        return slice(self.plain - self.responses, self.plain)

    @property
    def has_constant(self) -> bool:
        """Absorbed effects span one."""
        return self.intercept or bool(self.absorbed)

    @property
    def columns(self) -> int:
        return self.plain + sum(block.column is not None for block in self.categorical)

    @property
    def pooled(self) -> bool:
        """Whether this is one model whose coefficients say everything, so that partitions can be compared."""
        return not self.by and not self.absorbed
