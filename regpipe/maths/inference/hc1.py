"""White's covariance, with a correction for the degrees of freedom: M = n/(n - rank) · Σ (w·e)²·xxᵀ."""

import numpy as np

from regpipe.maths.arrays import Array, diagonal, ratio
from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations import assemble
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.inference.sandwich import Meat, Sandwich, ScoreSums
from regpipe.maths.statistic import Grouping, gram_groupings


class HC1(Sandwich):
    def tables(self) -> tuple[Grouping, ...]:
        return gram_groupings(self.frame.layout, centred=False)

    def weigh(self, rows: Rows, score: Array) -> Array:
        return score * score

    def correction(self, equations: NormalEquations) -> Array:
        """For each group."""
        return ratio(equations.n, equations.freedom)

    def meat(self, equations: NormalEquations, sums: ScoreSums) -> Meat:
        zero = np.zeros((self.frame.group_count, self.frame.size))
        products = np.stack([assemble.gram(self.frame, statistic, zero) for statistic in sums.by_response])
        products *= self.correction(equations)[:, None, None]
        return Meat(products, diagonal(products))
