"""Coordinate descent for the elastic net (Friedman, Hastie and Tibshirani, 2010). Importing this loads numba."""

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.jit import compiled

_TOLERANCE = 1e-13
_LOOSE_TOLERANCE = 1e-7
_MAX_UPDATES = 2 * 10**9


@compiled
def descend(gram: Array, cross: Array, l1: Array, l2: Array, solution: Array, failed: Array) -> None:
    """Improve `solution` (problems × responses × terms) in place, and mark in `failed` what does not converge.

    What has failed is not tried again: a path's later penalties are smaller, and so harder still.
    """
    problems, responses, terms = cross.shape
    slack = np.empty(terms)
    for problem in range(problems):
        for response in range(responses):
            if failed[problem, response]:
                continue
            b, scale = solution[problem, response], 0.0
            for i in range(terms):
                scale = max(scale, abs(cross[problem, response, i]) / max(gram[problem, i, i], 1.0) ** 0.5)
                slack[i] = cross[problem, response, i]
                for j in range(terms):
                    slack[i] -= gram[problem, i, j] * b[j]
            largest_step = 0.0
            for _ in range(min(10**6, _MAX_UPDATES // (terms * terms + 1) + 1000)):
                largest_step = 0.0
                for i in range(terms):
                    curvature = gram[problem, i, i] + l2[problem, response]
                    target = slack[i] + gram[problem, i, i] * b[i]
                    size = max(abs(target) - l1[problem, response], 0.0)
                    step = (np.sign(target) * size / curvature if curvature > 0 else 0.0) - b[i]
                    if step != 0:
                        b[i] += step
                        largest_step = max(largest_step, abs(step) * curvature / max(gram[problem, i, i], 1.0) ** 0.5)
                        for j in range(terms):
                            slack[j] -= step * gram[problem, i, j]
                if largest_step <= _TOLERANCE * scale:
                    break
            failed[problem, response] = largest_step > _LOOSE_TOLERANCE * scale
