"""A regret δᵀΣδ as one share for each principal direction of Σ."""

import numpy as np

from regpipe.maths.arrays import Array, diagonal, outer, ratio


class Directions:
    """The principal directions of a stack of matrices, by falling variance."""

    def __init__(self, covariance: Array) -> None:
        variances, vectors = np.linalg.eigh(covariance)
        self.variances, self.vectors = np.maximum(variances[:, ::-1], 0), vectors[:, :, ::-1].copy()
        self._root = np.sqrt(self.variances)[:, :, None] * self.vectors.mT
        scales = diagonal(covariance)
        smallest = np.where(scales > 0, scales, np.inf).min(axis=1, initial=np.inf)
        if (graded := smallest < 1e-5 * scales.max(axis=1, initial=0)).any():
            self._from_root(graded, covariance[graded])

    def _from_root(self, which: Array, covariance: Array) -> None:
        """Small variances drown in the rounding of large ones, but a root's SVD still splits the regret exactly."""
        scale = np.sqrt(np.maximum(diagonal(covariance), 0))
        values, vectors = np.linalg.eigh(ratio(covariance, outer(scale, scale), 0))
        root = np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.mT * scale[:, None]
        # Largest columns first, which keeps the small singular values accurate.
        order = np.argsort(-scale, axis=1)[:, None]
        left, singular, right = np.linalg.svd(np.take_along_axis(root, order, axis=2))
        self.variances[which], self._root[which] = singular**2, left.mT @ root
        self.vectors[which] = np.take_along_axis(right, np.argsort(order, axis=2), axis=2).mT

    def shares(self, difference: Array) -> Array:
        """Stack × directions × responses, for a difference of coefficients that is stack × terms × responses."""
        return (self._root @ difference) ** 2

    def leading_terms(self, most: int = 3) -> Array:
        """The terms that weigh most in each direction: stack × directions × `most`, with -1 for a minor one."""
        weights = np.abs(self.vectors.mT)
        order = np.argsort(-weights, axis=2)[:, :, :most]
        top = np.take_along_axis(weights, order, axis=2)
        return np.where(top >= top[:, :, :1] / 3, order, -1)
