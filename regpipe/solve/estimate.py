"""What every estimator returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from regpipe.maths.arrays import Array
from regpipe.maths.equations.coordinates import Moments
from regpipe.maths.estimators.penalised import Path
from regpipe.maths.inference.sandwich import Covariance


@dataclass(frozen=True)
class Estimate:
    coefficients: Array  # groups × columns × responses
    rss: Array  # groups × responses
    aliased: Array | bool = False  # groups × terms
    covariance: Covariance | None = None
    variances: Array | None = None  # of the coefficients: groups × terms × responses
    passes: int = 0  # over all the files, beyond the scan's
    refit: Callable[[Moments], Array] | None = None  # the same estimator on other rows, unless it is least squares
    estimator_regret: Array | None = None
    bound: Array | None = None
    penalty: Array | None = None
    path: Path | None = None
    refusals: dict[int, str] = field(default_factory=dict)  # why a group has no estimates
