"""The interval of a mean. With few samples a bootstrap's is too narrow, and Student's is not."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float


def t_margin(samples: Float[np.ndarray, " samples *shape"], confidence: float = 0.95) -> Float[np.ndarray, "*shape"]:
    """Half the width of the t interval of the mean over axis 0, ignoring NaN; NaN with under two samples."""
    from scipy.special import stdtrit

    known = np.ma.masked_invalid(np.asarray(samples, float))
    count = known.count(axis=0)
    enough = np.maximum(count, 2)
    squares = np.ma.filled(((known - known.mean(axis=0)) ** 2).sum(axis=0), 0.0)
    margin = stdtrit(enough - 1, (1 + confidence) / 2) * np.sqrt(squares / (enough - 1) / enough)
    return np.where(count > 1, margin, np.nan)


def t_interval(samples: Sequence[float] | np.ndarray) -> tuple[float, float] | None:
    """The 95% interval of the mean, or None for fewer than two samples."""
    if len(samples) < 2:
        return None
    mean, margin = float(np.mean(samples)), float(t_margin(np.asarray(samples)))
    return mean - margin, mean + margin
