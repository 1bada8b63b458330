"""Learn from what is nearby: exact nearest-neighbour search, prediction, recommending and clustering."""

# Numba, Polars and scikit-learn take a second to import, so each name loads on first use.
lazy from nearkin.api import evaluate, load
lazy from nearkin.cluster import Hierarchy, KMeans, KMedoids
lazy from nearkin.predict import Classifier, Regressor
lazy from nearkin.recommend import Recommender
lazy from nearkin.search import Index, distance, pairwise
lazy from nearkin.tables import read_table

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
