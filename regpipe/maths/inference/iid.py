"""Independent errors of one variance: V = σ̂²(XᵀWX)⁻¹, with σ̂² = RSS/(n - rank). It needs no pass."""

import numpy as np

from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.inference.covariance import Covariance, Errors


class Iid:
    @classmethod
    def errors(cls, equations: NormalEquations, clusters: tuple[str, ...]) -> Errors:
        variances = np.vecdot(equations.root, equations.root)[:, :, None] * equations.variance[:, None]
        return Errors(Covariance(equations.variance, equations.freedom), variances)
