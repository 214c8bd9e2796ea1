"""A reducer's state for each labelled slice of the rows.

There is one rule for pooling: give each label a key, and merge the slices whose keys are equal. The total, the
partitions that are held out, the folds of cross-validation and the rows added since the last run are all such keys.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

FOLDS = 5  # of cross-validation, for which pooling leaves enough partitions


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


class Label(NamedTuple):
    partition: int = 0  # an index into the plan's partitions: the first of `stride`
    fold: int = 0
    added: bool = False  # whether the rows' files are new since the previous run


@dataclass(frozen=True)
class Slices[State: Sized]:
    states: dict[Label, State]  # in the order of the partitions
    merge: Callable[[Sequence[State]], State]
    budget: int  # the bytes past which neighbouring partitions share a label
    stride: int = 1  # how many do

    def pooled[Key: Hashable](self, key: Callable[[Label], Key | None]) -> dict[Key, State]:
        """The merged state for each key. Slices whose key is None are left out."""
        return self._pool(self.states.items(), key)

    @cached_property
    def total(self) -> State:
        return self.merge(list(self.states.values()))

    def joined(self, *later: Slices[State]) -> Slices[State]:
        """With the slices of the rows that follow. The stride doubles until they fit in the budget."""
        parts = (self, *later)
        stride = max(part.stride for part in parts)
        joined = self._at_stride(stride, (item for part in parts for item in part.states.items()))
        while joined._is_too_large():
            joined = self._at_stride(2 * joined.stride, joined.states.items())
        return joined

    def _at_stride(self, stride: int, items: Iterable[tuple[Label, State]]) -> Slices[State]:
        states = self._pool(items, lambda label: Label(label.partition // stride * stride, label.fold, label.added))
        return replace(self, states=states, stride=stride)

    def _is_too_large(self) -> bool:
        can_halve = len({label.partition for label in self.states}) >= 2 * FOLDS
        return can_halve and sum(state.nbytes for state in self.states.values()) > self.budget

    def _pool[Key](self, items: Iterable[tuple[Label, State]], key: Callable[[Label], Key | None]) -> dict[Key, State]:
        pools: dict[Key, list[State]] = {}
        for label, state in items:
            if (own := key(label)) is not None:
                pools.setdefault(own, []).append(state)
        return {own: self.merge(states) if len(states) > 1 else states[0] for own, states in pools.items()}
