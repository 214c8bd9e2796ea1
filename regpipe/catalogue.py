"""The estimators and the kinds of covariance, and what combines with what. Their code is loaded when it is used."""

from collections.abc import Collection
from pkgutil import resolve_name
from typing import Any, NamedTuple

from regpipe.errors import JobError


class Estimator(NamedTuple):
    function: str  # in regpipe.solve
    takes: Collection[str] = ()  # of the features in `_NOT_TAKEN`
    inverts: bool = True  # XᵀX as it is, and so depends on the last digits of nearly collinear terms

    def load(self) -> Any:
        return resolve_name(f"regpipe.solve.{self.function}")


class CovarianceKind(NamedTuple):
    class_: str  # in regpipe.maths.inference
    description: str  # in the printed table, with the summary's columns in braces
    takes: Collection[str] = ()  # of the features in `_NOT_TAKEN_BY_KIND`

    def load(self) -> Any:
        return resolve_name(f"regpipe.maths.inference.{self.class_}")


ESTIMATORS = {
    "ols": Estimator("ols:ols", {"standard errors", "absorbed effects", "intervals"}),
    "orthonormal": Estimator("shortcuts:shortcut", inverts=False),
    "orthogonal": Estimator("shortcuts:shortcut", {"second_moment"}, inverts=False),
    "ridge": Estimator("penalised:penalised", {"penalty", "absorbed effects"}, inverts=False),
    "lasso": Estimator("penalised:penalised", {"penalty", "absorbed effects"}, inverts=False),
    "elastic_net": Estimator("penalised:penalised", {"penalty", "l1_ratio", "absorbed effects"}, inverts=False),
}

COVARIANCES = {
    "iid": CovarianceKind("iid:Iid", "", {"absorbed effects"}),
    "hc1": CovarianceKind("hc1:HC1", "robust (HC1) errors", {"absorbed effects", "cluster"}),
    "cluster": CovarianceKind("clustered:Clustered", "errors clustered by {cluster}", {"absorbed effects", "cluster"}),
}

_NO_INTERVALS = "`intervals` need `estimator` ols with no absorbed effects, since only that has a full covariance."
_NOT_TAKEN = {
    "penalty": "`penalty` needs a penalised `estimator`: ridge, lasso or elastic_net.",
    "l1_ratio": "`l1_ratio` needs `estimator` elastic_net.",
    "second_moment": "`second_moment` needs `estimator` orthogonal.",
    "standard errors": "`estimator` {} has no standard errors, so `vcov` and `cluster` do not apply. "
    "Leave them out, or use ols.",
    "absorbed effects": "`estimator` {} does not take absorbed effects. Use ols.",
    "intervals": _NO_INTERVALS,
}
_NOT_TAKEN_BY_KIND = {
    "cluster": "`cluster` contradicts `vcov` {}. Leave `vcov` out.",
    "absorbed effects": "`vcov` {} does not take absorbed effects. Use hc1 or `cluster`.",
}
_CONFLICTS = {
    ("absorbed effects", "cv"): "`penalty` cv cannot predict held-out rows' absorbed effects. "
    "Give `penalty` as a number.",
    ("absorbed effects", "intervals"): _NO_INTERVALS,
    ("absorbed effects", "truth"): "`truth` does not describe absorbed effects. Leave it or the effects out.",
    ("several responses", "truth"): "`truth` describes one response, and the formula has several. Fit one at a time.",
}


def require_compatible(estimator: str, features: Collection[str], vcov: str | None = None) -> None:
    choices = [(estimator, ESTIMATORS[estimator].takes, _NOT_TAKEN)]
    choices += [(vcov, COVARIANCES[vcov].takes, _NOT_TAKEN_BY_KIND)] if vcov else []
    for name, takes, messages in choices:
        for feature, message in messages.items():
            if feature in features and feature not in takes:
                raise JobError(message.format(name))
    for pair, message in _CONFLICTS.items():
        if all(feature in features for feature in pair):
            raise JobError(message)
