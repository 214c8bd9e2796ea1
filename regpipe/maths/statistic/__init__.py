"""The mergeable statistic from which every estimate, error and regret is read."""

from regpipe.maths.statistic.cells import Cells, Grouping, accumulate
from regpipe.maths.statistic.statistic import Statistic, Tally, gram_groupings, merge, sum_groupings, summarise

__all__ = [
    "Cells",
    "Grouping",
    "Statistic",
    "Tally",
    "accumulate",
    "gram_groupings",
    "merge",
    "sum_groupings",
    "summarise",
]
