"""The mergeable statistic from which every estimate, error and regret is read."""

from regpipe.maths.statistic.grouped import GroupedSums, Grouping, accumulate
from regpipe.maths.statistic.statistic import Statistic, Tally, gram_groupings, merge, sum_groupings, summarise

__all__ = [
    "GroupedSums",
    "Grouping",
    "Statistic",
    "Tally",
    "accumulate",
    "gram_groupings",
    "merge",
    "sum_groupings",
    "summarise",
]
