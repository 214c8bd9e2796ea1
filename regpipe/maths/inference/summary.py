"""What R's `summary.lm` reports. Arrays run over groups first and responses last; NaN is "does not apply"."""

import numpy as np
import scipy  # which loads scipy.special on first use, after the scan has freed its memory

from regpipe.maths.arrays import Array, diagonal, ratio
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.inference.covariance import Covariance

CONFIDENCE = 0.95


def critical_value(freedom: Array) -> Array:
    distinct, index = np.unique(freedom, return_inverse=True)
    return scipy.special.stdtrit(distinct, (1 + CONFIDENCE) / 2)[index]


def coefficient_tests(
    equations: NormalEquations, estimates: Array, variance: Array, freedom: Array
) -> dict[str, Array]:
    # Two-way clustering can give a negative variance, and so no standard error.
    error = np.sqrt(np.where(equations.aliased[:, :, None] | ~(variance >= 0), np.nan, variance))
    testable = np.where(equations.is_only_rounding(equations.rss)[:, None], np.nan, error)  # no noise to test against
    statistic = ratio(estimates, testable)
    margin = critical_value(freedom)[:, None, None] * testable
    return {
        "std_error": error,
        "statistic": statistic,
        "p_value": 2 * scipy.special.stdtr(freedom[:, None, None], -np.abs(statistic)),
        "conf_low": estimates - margin,
        "conf_high": estimates + margin,
    }


def explained_shares(equations: NormalEquations, rss: Array) -> dict[str, Array]:
    """R² = 1 - RSS/TSS, and the same within the absorbed effects: groups × responses."""
    layout, responses, moments = equations.frame.layout, equations.frame.responses, equations.moments
    mean_square = moments.variance[:, responses] + (0 if layout.has_constant else moments.mean[:, responses] ** 2)
    total = moments.weight[:, None] * mean_square if layout.blocks or equations.absorbed else equations.rss
    shares = {"r_squared": 1 - ratio(rss, total)}
    if equations.absorbed:
        within = moments.weight[:, None] * equations.within().variance[:, responses]
        shares["within_r_squared"] = 1 - ratio(rss, within * ~equations.is_only_rounding(within))
    return shares


def goodness(equations: NormalEquations, covariance: Covariance) -> dict[str, Array]:
    n, rank, freedom = equations.n[:, None], equations.rank[:, None], equations.freedom[:, None]
    unexplained = 1 - explained_shares(equations, equations.rss)["r_squared"]
    mean_square = ratio(equations.rss, n * (n > rank))
    deviance = (
        n * (np.log(2 * np.pi * np.where(mean_square > 0, mean_square, np.nan)) + 1) - equations.log_weights[:, None]
    )
    statistic, tested = _wald(equations, covariance)
    statistic = np.where(equations.is_only_rounding(equations.rss), np.nan, statistic)
    return {
        "df_residual": freedom,
        "adj_r_squared": 1 - unexplained * ratio(n - equations.frame.layout.has_constant, freedom),
        "sigma": np.sqrt(covariance.variance),
        "f_statistic": statistic,
        "f_p_value": scipy.special.fdtrc(tested, covariance.freedom[:, None], statistic),
        "aic": deviance + 2 * (rank + 1),
        "bic": deviance + np.log(np.maximum(n, 1)) * (rank + 1),
    }


def _wald(equations: NormalEquations, covariance: Covariance) -> tuple[Array, Array]:
    """The F statistic for all slopes being zero, and how many there are."""
    frame, slopes = equations.frame, equations.slope_rows
    effects = equations.loadings(frame.responses)[:, slopes]  # as R calls the coefficients of the orthonormal terms
    if not equations.frame.layout.has_constant:  # the responses' means are tested too
        effects += (
            equations.loadings(frame.terms) @ equations.coordinates.unrefined.x_in_z[:, frame.terms, frame.responses]
        )
    tested = (~equations.aliased[:, slopes]).sum(axis=1)[:, None]
    if covariance.meat is None or not tested.any():
        return ratio((effects**2).sum(axis=1), tested * covariance.variance), tested
    values, vectors = np.linalg.eigh(np.nan_to_num(covariance.meat[:, :, slopes, slopes]))
    positive = values > 1e-12 * values[..., -1:]
    rotated = (vectors.mT @ np.moveaxis(effects, -1, 0)[..., None])[..., 0]
    wald = ratio(rotated**2, values * positive, 0).sum(axis=-1).T
    return ratio(wald, tested * (tested == positive.sum(axis=-1).T)), tested


def expected_regret(equations: NormalEquations, covariance: Covariance) -> Array:
    """tr(Σ̂V̂). Absorbed levels have no V̂ of their own, and count σ̂²/n each."""
    if covariance.meat is None:
        return ratio(covariance.variance * equations.rank[:, None], equations.n[:, None])
    levels = (equations.rank - equations.kept_terms)[:, None]
    trace = diagonal(covariance.meat).sum(axis=-1).T + levels * covariance.variance
    return ratio(np.where(trace >= 0, trace, np.nan), equations.n[:, None])


def condition_number(equations: NormalEquations) -> Array:
    """√κ₁ of the kept slopes' correlation matrix, which is uncentred without an intercept."""
    frame, moments = equations.frame, equations.within()
    slopes, own = frame.slopes, equations.slope_rows
    products = (moments.covariance if equations.frame.layout.has_constant else moments.second())[:, slopes, slopes]
    scale = np.sqrt(np.maximum(diagonal(products), 0)) * ~equations.aliased[:, own]
    root = equations.root[:, own] * (scale * np.sqrt(np.maximum(moments.weight, 0))[:, None])[:, :, None]
    shrink = ratio(1, scale, 0)
    norm = ((np.abs(products) @ shrink[:, :, None])[:, :, 0] * shrink).max(axis=1, initial=0)
    condition = np.sqrt(norm * np.abs(root @ root.mT).sum(axis=1).max(axis=1, initial=0))
    return np.where(condition > 0, condition, np.nan)
