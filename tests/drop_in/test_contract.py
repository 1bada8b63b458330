"""The drop-ins as scikit-learn's tools use them."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as theirs
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin.sklearn as ours

CLASSES = [name for name in ours.__all__ if name[0].isupper()]
X, y = make_blobs(120, n_features=3, cluster_std=4, random_state=0)
y = y.astype(float)


@parametrize_with_checks([getattr(ours, name)() for name in CLASSES])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures_are_the_same(name):
    def parameters(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    mine, original = getattr(ours, name), getattr(theirs, name)
    assert parameters(mine) == parameters(original)
    for method, function in inspect.getmembers(original, inspect.isfunction):
        if not method.startswith("_"):
            assert parameters(getattr(mine, method)) == parameters(function), method


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("settings", [{}, {"p": 1}, {"p": 3}, {"metric": "cosine"}])
def test_fitted_attributes_are_the_same(name, settings):
    def public(module):
        model = getattr(module, name)(**settings).fit(X, y)
        return {key: value for key, value in vars(model).items() if not key.startswith("_")}

    np.testing.assert_equal(public(ours), public(theirs))


def graph_score(pipeline, X, y=None):
    return -pipeline[-1].kneighbors_graph(pipeline[0].transform(X), mode="distance").sum()


def pipeline_of(module, name):
    """A pipeline with this class in it, the setting to search over, and how to score it."""
    is_radius = name.startswith("Radius")
    model = getattr(module, name)(**({"radius": 2.5} if is_radius else {}))
    grid = {f"{name.lower()}__{'radius' if is_radius else 'n_neighbors'}": [3, 4, 6]}
    if "Transformer" in name:
        last = theirs.KNeighborsRegressor(1, metric="precomputed")
        return make_pipeline(StandardScaler(), model, last), grid, None
    scoring = None if is_classifier(model) or is_regressor(model) else graph_score
    return make_pipeline(StandardScaler(), model), grid, scoring


@pytest.mark.parametrize("name", CLASSES)
def test_model_selection_gives_the_same_scores(name):
    def scores(module, n_jobs):
        pipeline, grid, scoring = pipeline_of(module, name)
        search = GridSearchCV(pipeline, grid, scoring=scoring, cv=3, error_score="raise").fit(X, y)
        folds = cross_val_score(clone(pipeline), X, y, scoring=scoring, n_jobs=n_jobs, error_score="raise")
        return [*search.cv_results_["mean_test_score"], *folds]

    assert_allclose(scores(ours, 2), scores(theirs, 1), equal_nan=False)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "canberra"])
def test_a_pickle_answers_alike_and_holds_the_rows_once(metric):
    rows = np.random.default_rng(0).random((2000, 10))
    model = ours.NearestNeighbors(metric=metric).fit(rows)
    before = model.kneighbors(rows[:300])
    packed = pickle.dumps(model)
    assert_array_equal(pickle.loads(packed).kneighbors(rows[:300]), before)
    assert len(packed) < 1.1 * rows.nbytes


@pytest.mark.parametrize(
    ("consumer", "method"),
    [
        (DBSCAN(eps=2.5, metric="precomputed"), "fit_predict"),
        (
            TSNE(metric="precomputed", init="random", perplexity=5, max_iter=250, random_state=0),
            "fit_transform",
        ),
        (Isomap(n_neighbors=20, metric="precomputed", eigen_solver="dense"), "fit_transform"),
        (theirs.LocalOutlierFactor(metric="precomputed"), "fit_predict"),
    ],
)
def test_the_transformer_feeds_other_estimators(consumer, method):
    def result(module):
        return getattr(make_pipeline(module.KNeighborsTransformer(n_neighbors=30), clone(consumer)), method)(
            X
        )

    assert_allclose(result(ours), result(theirs), atol=1e-6)
