import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import nearkin as nk
from nearkin.recommend import ease, products, sparse, tuning
from tests.recommend import formulas

SIMILARITIES = ["cosine", "pearson", "jaccard"]


@pytest.fixture(autouse=True)
def many_chunks(monkeypatch):
    monkeypatch.setattr(products, "CHUNK_STEPS", 20_000)
    monkeypatch.setattr(sparse, "PART", 101)
    monkeypatch.setattr(ease, "BLOCK", 7)


def grid_of(kind, seed=0, **shape):
    grid = formulas.random_grid(seed, **shape)
    return np.exp(grid) if kind == "count" else grid


def assert_lists(model, grid, expected):
    """Every unseen item of every user, with the expected score, best first."""
    lists = model.recommend(n=10**9)
    users, items, scores = (lists[name].to_numpy() for name in ("user", "item", "score"))
    assert sorted(zip(users, items, strict=True)) == list(zip(*np.nonzero(np.isnan(grid)), strict=True))
    assert_allclose(scores, expected[users, items], atol=2e-5)
    assert (np.diff(scores)[np.diff(users) == 0] <= 0).all()
    assert ((lists["source"] == "popular").to_numpy() == (scores <= 0)).all()
    assert model.recommend(n=3).equals(lists.group_by("user", maintain_order=True).head(3))


@pytest.mark.parametrize("method", ["user", "item"])
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("center", [None, "user", "item", "baseline"])
def test_predictions(method, similarity, center):
    grid = formulas.random_grid(1, users=20, items=16, share=0.6)
    users, items = np.indices(grid.shape).reshape(2, -1)
    model = nk.Recommender(method, similarity, 4, 3, center).fit(formulas.as_frame(grid))
    expected = formulas.predictions(grid, method, similarity, 4, 3, center)
    assert_allclose(model.predict(users, items), expected.ravel(), atol=2e-5)
    assert not model.cv_results_


@pytest.mark.parametrize(("share", "k", "damping"), [(0.03, 3, 0), (0.5, "all", 0.5), (0.5, 2, 0)])
def test_predictions_with_ties_sparse_rows_and_damping(share, k, damping):
    grid = formulas.random_grid(2, users=50, items=40, share=share, whole=True)
    users, items = np.indices(grid.shape).reshape(2, -1)
    model = nk.Recommender("item", "cosine", k, 0, None, predicting={"damping": damping})
    expected = formulas.predictions(grid, "item", "cosine", 99 if k == "all" else k, 0, None, damping)
    assert_allclose(model.fit(formulas.as_frame(grid)).predict(users, items), expected.ravel(), atol=2e-5)


@pytest.mark.parametrize("method", ["user", "item"])
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("kind", ["rating", "count", None])
def test_neighbour_rankings(method, similarity, kind):
    grid, turn = grid_of(kind), np.transpose if method == "item" else np.asarray
    x = formulas.strengths(grid, kind)
    if kind == "rating":
        alike = formulas.co_rated_similarities(turn(grid - formulas.centres(grid, "user")), similarity, 2)
    else:
        alike = formulas.whole_similarities(turn(x), similarity, 2)
    model = nk.Recommender(method, similarity, 5, 2, "user").fit(formulas.as_frame(grid, kind))
    weights = formulas.strongest(alike, 5)
    assert_lists(model, grid, x @ weights if method == "item" else weights @ x)
    similar = (model.similar_items if method == "item" else model.similar_users)(3, 5)
    assert_allclose(similar["similarity"], np.sort(weights[3])[::-1][:5], atol=1e-5)
    assert_allclose(weights[3, similar[method]], similar["similarity"], atol=1e-5)


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_one_users_candidates_are_predicted_as_in_any_batch(similarity):
    grid = formulas.random_grid(5, users=60, items=200, share=0.12)
    model = nk.Recommender("item", similarity, 4, 3, "baseline").fit(formulas.as_frame(grid))
    everything = model.predict(*np.indices(grid.shape).reshape(2, -1)).reshape(grid.shape)
    items, side = np.arange(5, 20), model._model.rater.users.turned
    assert side.focused(items, np.full(15, 2))[0].rows.height < 50
    assert (model.predict(2, items) == everything[2, items]).all()


def test_an_unscored_item_comes_before_a_disliked_one_however_rare():
    """Nearly every item goes with the one that the user hates. An obscure one has nothing against it."""
    rows = [(fan, item, 5) for fan in (1, 2) for item in range(600)] + [(0, 0, 1), (3, 999, 5)]
    lists = nk.Recommender("item", "cosine", "all", 0, None).fit(rows).recommend(0, n=2)
    assert lists["item"].to_list() == [999, 1]
    assert lists["score"][0] == 0 > lists["score"][1]


@pytest.mark.parametrize(("k", "share"), [(200, 0.3), (256, 0.3), (257, 0.002), (700, 0.05)])
def test_long_lists_are_exact_among_ties_and_scores_of_every_size(k, share):
    rng, eye = np.random.default_rng(k), np.arange(40)
    dense = rng.choice([-1, 1, 3, 3.001], (40, 1500)) * 2.0 ** rng.integers(-30, 3, (40, 1500))
    dense = (dense * (rng.random(dense.shape) < share * rng.uniform(0, 3, (40, 1)))).astype(np.float32)
    right = sparse.Rows.of((dense != 0).sum(1), np.nonzero(dense)[1], dense[dense != 0], 1500)
    left, own = sparse.Rows.of(np.ones(40, int), eye, sparse.ONES, 40), dense.argmax(1)
    allowed = rng.random(1500) < 0.9
    found = products.best_products(left, right, k, own=own, allowed=allowed)
    dense[eye, own] = dense[:, ~allowed] = 0
    for row, scores in enumerate(dense):
        expected = np.argsort(-scores, kind="stable")[: min(k, (scores > 0).sum())]
        assert found.columns[found.span(row)].tolist() == expected.tolist()


def test_a_wide_catalogue_is_retraced_not_swept():
    grid = formulas.random_grid(3, users=400, items=1500, share=0.001)
    x = formulas.strengths(grid, None)
    lists = nk.Recommender("item", "jaccard", 4, 0).fit(formulas.as_frame(grid, None)).recommend(n=3)
    expected = x @ formulas.strongest(formulas.whole_similarities(x.T, "jaccard", 0), 4) * (x == 0)
    assert_allclose(lists["score"], -np.sort(-expected)[:, :3].ravel(), atol=1e-5)


@pytest.mark.parametrize("users", [12, 40], ids=["by users", "by items"])
@pytest.mark.parametrize(
    ("kind", "beta", "relax", "k"), [("rating", 0.3, 1, "all"), (None, 0, 0, "all"), ("count", 0.5, 0.5, 6)]
)
def test_ease(users, kind, beta, relax, k):
    grid = grid_of(kind, users=users)
    x = formulas.strengths(grid, kind)
    weights = formulas.ease(x, 4, beta, relax)
    if k != "all":
        weights *= formulas.strongest(np.abs(weights) * np.sqrt((x != 0).sum(0)), k) > 0
    ranking = {"penalty": 4, "beta": beta, "relax": relax, "neutral": 0.25, "emphasis": 0.25}
    model = nk.Recommender("ease", n_neighbors=k, ranking=ranking).fit(formulas.as_frame(grid, kind))
    assert_lists(model, grid, x @ weights)


@pytest.mark.parametrize(("users", "items"), [(12, 24), (300, 200)])
def test_svd(users, items):
    rng = np.random.default_rng(0)
    circles = rng.integers(0, 4, (users, 1)) == np.arange(items) % 4
    grid = np.where(rng.random((users, items)) < 0.3 + 0.6 * circles, 1.0, np.nan)
    x = formulas.strengths(grid, None)
    scales = ((x.sum(0) + 1) / 30) ** 0.25
    vectors = np.linalg.svd(x / scales)[2][:4]
    model = nk.Recommender("svd", n_neighbors="all", ranking={"rank": 4, "beta": 0.5})
    assert_lists(model.fit(formulas.as_frame(grid, None)), grid, x / scales @ vectors.T @ vectors * scales)


def test_ease_with_a_tiny_penalty_and_copied_items():
    grid = np.tile(formulas.random_grid(0, users=600, items=6), 2)
    ranking = {"penalty": 0.01, "beta": 0, "relax": 0}
    model = nk.Recommender("ease", n_neighbors="all", ranking=ranking).fit(formulas.as_frame(grid, None))
    x = formulas.strengths(grid, None)
    assert_lists(model, grid, x @ formulas.ease(x, 0.01, 0, 0))


@pytest.mark.parametrize("kind", ["rating", "count", None])
def test_rp3beta(kind):
    grid = grid_of(kind)
    x, ranking = (
        formulas.strengths(grid, kind),
        {"alpha": 0.8, "beta": 0.4, "neutral": 0.25, "emphasis": 0.25},
    )
    model = nk.Recommender("rp3beta", n_neighbors=5, ranking=ranking).fit(formulas.as_frame(grid, kind))
    assert_lists(model, grid, x @ formulas.rp3beta(x, 0.8, 0.4, 5))


def test_ease_solves_the_popular_part_of_a_large_catalogue(monkeypatch):
    monkeypatch.setattr(ease, "MOST_ITEMS", 15)
    grid = formulas.random_grid(4, users=60)
    x, ranking = formulas.strengths(grid, None), {"penalty": 4, "beta": 0, "relax": 0}
    core, tail = np.split(np.argsort(-x.sum(0), kind="stable"), [15])
    model = nk.Recommender("ease", n_neighbors="all", ranking=ranking).fit(formulas.as_frame(grid, None))

    def weights(item):
        return model.recommend(history=[item], among=core, n=99).sort("item")["score"].to_numpy()

    core.sort()
    assert_allclose(weights(core[0]), formulas.ease(x[:, core], 4, 0, 0)[0, 1:], atol=1e-5)
    ratios = weights(tail[0]) / formulas.rp3beta(x, 1, 0.3, 99)[tail[0], core]
    assert ratios.min() > 0
    assert_allclose(ratios, ratios[0], rtol=1e-4)


def test_auto_tunes_on_a_sample_and_beats_the_baselines(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_ROWS", 12_000)
    monkeypatch.setattr(tuning, "TUNING_SIDE", 50)
    monkeypatch.setattr(products, "CHUNK_STEPS", 10**6)
    rng = np.random.default_rng(0)
    taste = rng.normal(size=(900, 3)) @ rng.normal(size=(3, 80))
    grid = np.where(rng.random(taste.shape) < 0.5 / (1 + np.exp(-taste)), 50 + 10 * taste, np.nan)
    result = nk.evaluate(nk.Recommender(), formulas.as_frame(grid + rng.normal(0, 3, grid.shape)))
    assert result.scores["model"]["rmse"] < 0.5 * result.scores["bias"]["rmse"]
    assert result.scores["model"]["ndcg"] > 1.5 * result.scores["popularity"]["ndcg"]


def test_auto_leaves_ease_where_another_method_is_better():
    """With next to no penalty, EASE learns the noise."""
    rng, users = np.random.default_rng(0), np.repeat(np.arange(500), 8)
    items = np.where(
        rng.random(4000) < 0.5, rng.integers(0, 400, 4000), users % 100 * 4 + rng.integers(0, 4, 4000)
    )
    model = nk.Recommender(ranking={"penalty": 0.01}).fit(pl.DataFrame({"user": users, "item": items}))
    assert {trial["method"] for trial in model.cv_results_} == {"ease", "svd", "rp3beta", "item", "user"}
    assert model.settings()["ranking"]["method"] != "ease"
