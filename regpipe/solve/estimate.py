"""What every estimator returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from regpipe.maths.arrays import Array
from regpipe.maths.equations.coordinates import Moments
from regpipe.maths.estimators.penalised import Path
from regpipe.maths.inference.covariance import Covariance


@dataclass(frozen=True, kw_only=True)
class Estimate:
    coefficients: Array  # groups × positions × responses
    rss: Array  # groups × responses
    aliased: Array | bool  # groups × terms: those that have no estimate
    # The same estimator on other rows, for the held-out regret. None means that it is least squares.
    refit: Callable[[Moments], Array] | None
    covariance: Covariance | None = None
    tests: dict[str, Array] = field(default_factory=dict)  # columns of `coefficients`: groups × terms × responses
    goodness: dict[str, Array] = field(default_factory=dict)  # columns of `summary`: groups × responses
    estimator_regret: Array | None = None
    bound: Array | None = None
    penalty: Array | None = None
    path: Path | None = None
    refusals: dict[int, str] = field(default_factory=dict)  # why a group has no estimates
