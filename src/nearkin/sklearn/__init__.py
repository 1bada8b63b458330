"""scikit-learn's neighbour estimators on nearkin's engine: change the import, keep the answers.

Each class extends its namesake, and so has its parameters, defaults and tags. Fitting, searching and
voting are replaced.
"""

from nearkin.sklearn.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from nearkin.sklearn.graphs import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearkin.sklearn.regressors import KNeighborsRegressor, RadiusNeighborsRegressor

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
