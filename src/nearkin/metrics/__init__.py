"""Each distance, defined once.

A `Metric` turns the user's data into `Points` and supplies a `Rule`, by which kernels measure two
points, and `Coder`s, whose integer codes bound that distance from below. The built-in metrics are
the modules of `distances/`; a new file there is found by itself.
"""

from nearkin.metrics.base import Axioms, Metric, Role, make_metric, metric_names, restore_metric
from nearkin.metrics.points import Dense, Objects, Points, Sparse, Strings

__all__ = [
    "Axioms",
    "Dense",
    "Metric",
    "Objects",
    "Points",
    "Role",
    "Sparse",
    "Strings",
    "make_metric",
    "metric_names",
    "restore_metric",
]
