"""Item weights from the strongest directions of the data alone: W = V V', as in PureSVD.

Where tastes have a few clear dimensions, cutting the others off beats shrinking them as EASE does.
"""

import numpy as np

from nearkin.recommend.ease import multiply

LEAST_DIRECTIONS = 96  # Found at once, so that every usual rank is served by one decomposition.
SPARE = 32
ROUNDS = 6


def directions(gram: np.ndarray, scales: np.ndarray, count: int, n_jobs: int | None) -> np.ndarray:
    """The leading eigenvectors of gram / outer(scales, scales), strongest first, by subspace iteration."""
    scales = scales.astype(np.float32)[:, None]
    image = np.random.default_rng(0).standard_normal((len(gram), min(count + SPARE, len(gram))), np.float32)
    for _ in range(ROUNDS):
        # Orthonormal through the small square, which is far quicker than a QR of the tall matrix.
        image = image.astype(np.float64)
        squares, axes = np.linalg.eigh(image.T @ image)
        real = squares > 1e-11 * squares[-1]
        if not real.any():
            return np.zeros((len(gram), 0), np.float32)
        basis = (image @ (axes[:, real] / np.sqrt(squares[real]))).astype(np.float32)
        image = multiply(gram, basis / scales, n_jobs) / scales
    return basis @ np.linalg.eigh(basis.T @ image)[1][:, ::-1]
