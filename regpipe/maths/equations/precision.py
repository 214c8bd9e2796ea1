"""How exact the numbers are that went into the sums."""

from dataclasses import dataclass

import numpy as np

from regpipe.maths.arrays import NO_ROUNDOFF, ROUNDOFF, Array
from regpipe.maths.columns.frame import Frame
from regpipe.maths.equations.assemble import Profile

# A column that was computed from others before it was stored has been rounded more than once.
EARLIER_ROUNDINGS = 3


@dataclass(frozen=True)
class Precision:
    """Each array runs over the numeric columns."""

    roundoff: Array  # the relative error of each as it was stored
    converted: Array  # whether it was rounded from a finer type
    computed: Array  # whether it is the rounded result of a formula's arithmetic
    least_weight: float = 1.0

    @classmethod
    def of_float64(cls, columns: int) -> Precision:
        return cls(np.full(columns, ROUNDOFF), np.zeros(columns, bool), np.zeros(columns, bool))

    def rounding(self, frame: Frame, profile: Profile, coarsest: float = 1.0) -> Array:
        """The norm of the rounding error in each column: groups × positions."""
        units = np.append(np.minimum(self.roundoff, coarsest), NO_ROUNDOFF)[frame.column_at]
        norm, spread = profile.norm[:, : frame.size], np.sqrt(profile.squares[:, : frame.size])
        return units * norm + EARLIER_ROUNDINGS * ROUNDOFF * spread
