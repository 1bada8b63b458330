"""Nearest-neighbour search."""

from nearkin.search.index import Index
from nearkin.search.measure import distance, pairwise
from nearkin.search.recall import checked_recall
from nearkin.search.results import Matches, Neighbors

__all__ = ["Index", "Matches", "Neighbors", "checked_recall", "distance", "pairwise"]
