"""Search, prediction and k-means over Dask arrays and frames, whose rows stay on the workers."""

try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError("nearkin.dask needs Dask. Install it with: pip install 'nearkin[dask]'") from error

from nearkin.dask.index import Index
from nearkin.dask.kmeans import KMeans
from nearkin.dask.predictors import Classifier, Regressor

__all__ = ["Classifier", "Index", "KMeans", "Regressor"]
