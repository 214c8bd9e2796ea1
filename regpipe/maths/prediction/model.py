"""A fitted model: all that predicting needs, and all that a run stores beside its tables."""

from dataclasses import dataclass

import numpy as np

from regpipe.maths.arrays import Array, per_level, ratio
from regpipe.maths.columns.labels import locate
from regpipe.maths.columns.linear import Linear, Lookup
from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.inference.covariance import Covariance
from regpipe.maths.inference.summary import critical_value
from regpipe.maths.prediction.undetermined import undetermined
from regpipe.maths.statistic import Statistic

_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Uncertainty:
    root: Array  # groups × terms × terms
    covariance: Covariance


@dataclass(frozen=True, eq=False)
class Model:
    fitted: Linear  # one output for each response; NaN for a group with no estimates
    seen: tuple[Lookup, ...]  # the groups, cells and levels that had rows
    second_moment: Array  # groups × columns × columns: Σ w·xxᵀ/n, responses included
    uncertainty: Uncertainty | None
    undetermined: Linear | None = None  # for least squares: beyond ±1 in a row that the fit says nothing about

    def predict(self, rows: Rows) -> Array:
        """Responses × rows, with NaN for a row that the model has seen nothing like."""
        values = self.fitted(rows)
        for table in self.seen:
            values[:, locate(rows.keys(table.factors), table.keys) < 0] = np.nan
        if self.undetermined and self.undetermined.coefficients.size:
            values[:, ~(np.abs(self.undetermined(rows)) <= 1).all(axis=0)] = np.nan
        return values

    def margins(self, rows: Rows) -> Array:
        """Half the width of the prediction intervals: responses × rows."""
        assert self.uncertainty
        frame, covariance = self.fitted.frame, self.uncertainty.covariance
        group = frame.group_of(rows.keys(frame.layout.by))
        root = np.zeros((frame.group_count, frame.size, self.uncertainty.root.shape[2]))
        root[:, frame.terms] = self.uncertainty.root
        variance = covariance.variance[group].T * (
            np.ones(rows.size) if rows.weights is None else ratio(1, rows.weights)
        )
        for index in np.array_split(np.arange(rows.size), 1 + rows.size * frame.size // _VALUES_AT_ONCE):
            orthonormal = Linear(frame, root)(rows.take(index)).T
            groups = np.broadcast_to(group, rows.size)[index]
            for response, total in enumerate(variance):
                if covariance.meat is None:
                    spread = orthonormal * covariance.variance[groups, response, None]
                else:
                    spread = per_level(orthonormal, groups, covariance.meat[response])
                total[index] += np.maximum(np.vecdot(spread, orthonormal), 0)
        return critical_value(covariance.freedom)[group] * np.sqrt(variance)


def build_model(
    equations: NormalEquations, statistic: Statistic, coefficients: Array, covariance: Covariance | None
) -> Model:
    frame, by = equations.frame, equations.frame.layout.by
    keys = dict.fromkeys([by] * bool(by) + [by + block.factors for block in frame.layout.categorical])
    tables = [statistic.table(key) for key in keys]
    seen = tuple(Lookup(table.grouping.factors, table.keys, np.empty((len(table), 0))) for table in tables)
    effects = absorbed_effects(equations, coefficients)
    moments = equations.within()
    second_moment = moments.second() * ratio(moments.weight, equations.n)[:, None, None]
    uncertainty = Uncertainty(equations.root, covariance) if covariance and not equations.absorbed else None
    fitted = Linear(frame, coefficients, effects)
    return Model(fitted, seen + effects, second_moment, uncertainty, undetermined(equations) if covariance else None)


def absorbed_effects(equations: NormalEquations, coefficients: Array) -> tuple[Lookup, ...]:
    """Of the levels that count. The first effect takes the constant, and the others are zero at their first level."""
    if not equations.absorbed:
        return ()
    panel, residual = equations.absorbed.panel, equations.residual(coefficients)
    values, constant = equations.absorbed.effects_in(residual), -equations.coordinates.constant_in(residual)
    lookups = []
    for effect in reversed(range(len(panel.tables))):
        table, kept = panel.tables[effect], np.flatnonzero(panel.count[panel.spans[effect]])
        own, group = values[panel.spans[effect]][kept], panel.group[panel.spans[effect]][kept]
        base = -constant
        if effect:
            present, first = np.unique(group, return_index=True)
            base = np.zeros_like(constant)
            base[present] = own[first]
            constant += base
        keys = tuple(key.take(kept).without_unused() for key in table.keys)
        lookups.append(Lookup(table.grouping.factors, keys, own - base[group]))
    return tuple(reversed(lookups))
