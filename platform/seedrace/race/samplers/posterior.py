"""The mathematics of a Gaussian process over a fixed list of configs."""

from collections.abc import Sequence

import numpy as np

OFFSET, NOISE = 0.3, 0.4
"""Variances, for scores of variance 1: of what all configs share, and of one score around its config's."""

Term = Sequence[np.ndarray]
"""Bases[config, column]. A term adds to the kernel the product of two configs' dot products in its bases."""


class Posterior:
    def __init__(self, kernel: Sequence[Term], tried: Sequence[int], residuals: np.ndarray) -> None:
        """`residuals` are the scores of the configs `tried`, less what was expected of them."""
        self._kernel = kernel
        covariance = self._covariance(tried)
        self._whitened = _whiten(covariance[:, tried], covariance)
        self.mean = _whiten(covariance[:, tried], residuals) @ self._whitened
        """Of each config's residual."""
        diagonals = (np.prod([(basis**2).sum(axis=1) for basis in term], axis=0) for term in kernel)
        self._variance = OFFSET + sum(diagonals) - (self._whitened**2).sum(axis=0)

    def deviation(self, pending: Sequence[int] = ()) -> np.ndarray:
        """[config], as it will be once the `pending` configs have scores too, whatever those are."""
        pending = list(pending)
        left = self._covariance(pending) - self._whitened[:, pending].T @ self._whitened
        return np.sqrt(self._variance - (_whiten(left[:, pending], left) ** 2).sum(axis=0))

    def _covariance(self, configs: Sequence[int]) -> np.ndarray:
        """[one of `configs`, any config], before any score is seen."""
        terms = [np.prod([basis[configs] @ basis.T for basis in term], axis=0) for term in self._kernel]
        return OFFSET + np.sum(terms, axis=0)


def _whiten(covariance: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values`, divided by the Cholesky factor of the noisy scores' covariance."""
    from scipy.linalg import solve_triangular  # It is slow to import.

    factor = np.linalg.cholesky(covariance + NOISE * np.eye(len(covariance)))
    return solve_triangular(factor, values, lower=True, check_finite=False)
