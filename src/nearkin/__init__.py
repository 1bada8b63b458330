"""Learn from what is nearby: exact nearest-neighbour search, prediction, recommending and clustering."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.api import evaluate, load
    from nearkin.cluster import Hierarchy, KMeans, KMedoids
    from nearkin.predict import Classifier, Regressor
    from nearkin.recommend import Recommender
    from nearkin.search import Index, distance, pairwise
    from nearkin.tables import read_table

__version__ = "0.1.0"
__all__ = [
    "Classifier",
    "Hierarchy",
    "Index",
    "KMeans",
    "KMedoids",
    "Recommender",
    "Regressor",
    "distance",
    "evaluate",
    "load",
    "pairwise",
    "read_table",
]

# Numba, Polars and scikit-learn take a second to import, so each name loads on first use.
_HOMES = {
    "Classifier": "predict",
    "Hierarchy": "cluster",
    "Index": "search",
    "KMeans": "cluster",
    "KMedoids": "cluster",
    "Recommender": "recommend",
    "Regressor": "predict",
    "distance": "search",
    "evaluate": "api",
    "load": "api",
    "pairwise": "search",
    "read_table": "tables",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
