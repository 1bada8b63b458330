"""Exact nearest-neighbour search."""

from nearkin.search.index import Index
from nearkin.search.measure import distance, pairwise
from nearkin.search.results import Matches, Neighbors

__all__ = ["Index", "Matches", "Neighbors", "distance", "pairwise"]
