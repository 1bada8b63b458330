"""What `scale="auto"` does.

Columns are standardised, unless they look like measurements in one unit. Standardising those would shrink
the very columns along which the clusters lie apart, and stretch round clusters into streaks.
"""

from typing import Any

import numpy as np

from nearkin.cluster.choosing import MARGIN, Choice, choose_by_kmeans
from nearkin.cluster.distances import Measured
from nearkin.metrics import Role, make_metric
from nearkin.search.lloyd import Lloyd
from nearkin.search.space import UNSCALED_METRICS
from nearkin.tables import Cells
from nearkin.tables.members import sample_rows

MANY_MEASUREMENTS = 50  # From this many columns of numbers, a table is taken for genes, pixels or the like.
ALIKE, UNLIKE = 1.25, 10  # The widest column's spread over the narrowest's.
TRIAL_ROWS, JUDGED_ROWS, FEWEST_ROWS = 1500, 500, 50


def automatic_scale(cells: Cells, options: Any) -> str | None:
    """`options` is the estimator."""
    only_numbers = not cells.codes.size and not cells.texts.size
    if options.metric in (*UNSCALED_METRICS, "correlation") or (options.metric == "cosine" and only_numbers):
        return None
    if not only_numbers or not cells.numbers.size or options.feature_weights is not None:
        return "standard"
    sample = cells.numbers[sample_rows(len(cells), TRIAL_ROWS, np.random.default_rng(0))]
    extents = np.fmax.reduce(cells.numbers) / 2 - np.fmin.reduce(cells.numbers) / 2
    sample = sample[:, extents > 0] / np.nanmax(extents, initial=0)
    if not sample.size or np.isnan(sample).all(axis=0).any():
        return "standard"
    sample = np.nan_to_num(sample - np.nanmean(sample, axis=0))
    spreads = sample.std(axis=0)
    if len(spreads) >= MANY_MEASUREMENTS:  # Some genes are silent, and some pixels dark.
        return None if spreads.max() < UNLIKE * np.quantile(spreads, 0.25) else "standard"
    if np.isnan(cells.numbers).any() or spreads.max() >= UNLIKE * spreads.min():
        return "standard"  # Beside unscaled numbers, the mark of a gap would have no fitting size.
    if spreads.max() <= ALIKE * spreads.min():
        return None
    if len(sample) < FEWEST_ROWS:
        return "standard"
    as_given = _trial(sample, options.n_jobs)
    if as_given.verdict != "clear":
        return "standard"
    return None if _lead(as_given) > _lead(_trial(sample / spreads, options.n_jobs)) + MARGIN else "standard"


def _trial(values: np.ndarray, n_jobs: int | None) -> Choice:
    metric = make_metric("euclidean")
    distances = Measured(metric, metric.prepare(values, Role("rows", False)), n_jobs)
    lloyd = Lloyd(distances.points.values, n_jobs=n_jobs)
    return choose_by_kmeans(distances, np.arange(len(values)), lloyd, np.random.default_rng(0), JUDGED_ROWS)


def _lead(choice: Choice) -> float:
    return choice.silhouette - (choice.reference or 0)
