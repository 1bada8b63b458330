"""Clustering: k-means, k-medoids and hierarchies."""
