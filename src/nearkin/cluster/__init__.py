"""Clustering: k-means, k-medoids and hierarchies."""

from nearkin.cluster.base import Clusterer
from nearkin.cluster.hierarchy import Hierarchy
from nearkin.cluster.kmeans import KMeans
from nearkin.cluster.kmedoids import KMedoids

__all__ = ["Clusterer", "Hierarchy", "KMeans", "KMedoids"]
