"""The search methods. All give the same answers; they differ in what they cost."""

from nearkin.metrics import Dense, Objects, Sparse
from nearkin.search.finders.base import Finder, Rows
from nearkin.search.finders.cells import Cells
from nearkin.search.finders.exhaustive import Exhaustive, FullSort
from nearkin.search.finders.inverted import Inverted
from nearkin.search.finders.scan import Scan
from nearkin.search.finders.tree import MOST_COLUMNS, Tree

__all__ = ["Cells", "Finder", "Rows", "structured_finders", "unstructured_finders"]


def unstructured_finders(rows: Rows) -> list[Finder]:
    """The methods that measure every row."""
    return [FullSort(rows)] if isinstance(rows.points, Objects) else [Exhaustive(rows), FullSort(rows)]


def structured_finders(rows: Rows, lean: bool) -> list[Finder]:
    """The methods that suit these rows and must be built first. `lean` prefers a byte a value."""
    metric, points = rows.metric, rows.points
    screens = metric.screens(points)
    if lean:
        screens = [screen for screen in screens if screen.byte_codes] or screens
    finders: list[Finder] = [Scan(rows, screen) for screen in screens]
    if groupable := [screen for screen in screens if screen.has_means and (lean or not screen.byte_codes)]:
        finders.append(Cells(rows, groupable[-1]))
    if metric.is_norm and isinstance(points, Dense) and points.row_length <= MOST_COLUMNS and not lean:
        finders.append(Tree(rows))
    if metric.is_additive and isinstance(points, Sparse):
        finders.append(Inverted(rows))
    return finders
