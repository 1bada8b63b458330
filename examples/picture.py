"""Draw the README's picture, from the wine table that scikit-learn bundles. `make docs` runs this."""

from pathlib import Path

import polars as pl
from sklearn.datasets import load_wine

import nearkin as nk

wine = load_wine()
tree = nk.Hierarchy().fit(pl.DataFrame(wine.data, schema=wine.feature_names))
tree.heatmap(Path(__file__).parents[1] / "docs" / "images" / "wines.png")
