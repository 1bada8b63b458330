"""The constant of the weights "inverse" and "gaussian", which a sample would get wrong.

It follows the distances between neighbours, and those shrink as rows are added. So it is chosen as the
local class chooses it, from the same few rows and their neighbours among all the rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from dask.delayed import Delayed

from nearkin.dask.lessons import Lesson, Lessons
from nearkin.dask.tasks import call, call_on_all, persisted
from nearkin.predict import Predictor
from nearkin.predict.excerpt import Excerpt
from nearkin.predict.fitted import Design
from nearkin.predict.point_sets import is_strings, sort_keys
from nearkin.predict.tuning import Grid, LeaveOneOut, Setting, Trial, extent


def with_true_width(
    model: Predictor,
    design: Design,
    calls_python: bool,
    lessons: Lessons,
    excerpt: Callable[[Any, int], Delayed],
) -> tuple[Setting, list[Trial]]:
    """The design's setting with that constant, and the trials. `excerpt(cells, k)` fetches neighbours."""
    scale, metric, k, (curve, _) = design.setting
    grid = Grid([scale], [metric], [k], [curve], calls_python)
    width, count = extent(grid, lessons.spread.census.n_rows)
    keys = [call(_keys, run.rows, design=design) for run in lessons.runs]
    (order,) = persisted([call_on_all(_shuffled, keys, seed=model.random_state)])
    queries = lessons.take(np.sort(call(_first, order, count=count).compute())).examples.cells
    return call(_choose, excerpt(queries, width + 1), order, model=model, grid=grid, design=design).compute()


def _keys(lesson: Lesson, design: Design) -> tuple[np.ndarray, ...]:
    examples = lesson.examples
    points = design.space.points(examples.cells, design.setting.metric)
    return points if is_strings(points) else sort_keys(points), examples.targets, examples.positions


def _shuffled(parts: list[tuple[np.ndarray, ...]], seed: Any) -> tuple[np.ndarray, np.ndarray]:
    """All the examples in the order of `LeaveOneOut`, by number and by position."""
    keys, targets, positions = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((targets, sort_keys(keys) if keys.dtype == object else keys))
    order = np.random.default_rng(seed).permutation(order)
    return order, positions[order]


def _first(order: tuple[np.ndarray, np.ndarray], count: int) -> np.ndarray:
    return order[0][:count]


def _choose(
    near: Excerpt, order: tuple[np.ndarray, np.ndarray], model: Predictor, grid: Grid, design: Design
) -> tuple[Setting, list[Trial]]:
    examples, positions = near.examples, near.examples.positions
    own_order = positions.searchsorted(order[1][np.isin(order[1], positions)])
    judge = model._judge(examples)
    return LeaveOneOut(
        grid, lambda _: design.space, examples, near.row_weights, judge, None, order=own_order
    ).choose()
