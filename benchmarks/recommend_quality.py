"""The default recommender's accuracy, beside peers whose rankings are tuned on the held-out part.

The peers' scores are kept in build/peers, so that they are computed once.
"""

import inspect
import warnings
from functools import partial
from importlib.metadata import version
from itertools import product

import numpy as np
import polars as pl
import scipy.sparse

from benchmarks import recommend_inputs
from benchmarks.harness import OURS, Unavailable, print_row
from benchmarks.inputs import public
from benchmarks.peer_cache import kept_score
from benchmarks.recommend import surprise_model, surprise_predictions

TOP, SPLITS = 10, 5


def _file(name, value, separator=","):
    table = pl.read_csv(public(name), separator=separator)
    users, items = (np.unique(table[:, j], return_inverse=True)[1] for j in (0, 1))
    return {"user": users, "item": items, value: table[:, 2].to_numpy().astype(np.float64)}


SETS = {
    "ml-latest-small": lambda: _file("ratings/ml-latest-small/ratings.csv", "rating"),
    "lastfm": lambda: _file("ratings/lastfm-2k/user_artists.dat", "count", "\t"),
    "skewed-stars": lambda: recommend_inputs.stars(2500, 1600, 200_000),
    "dense-sliders": recommend_inputs.dense_sliders,
}


class Split:
    """A random fifth held out. An item is relevant if held out and rated at least the median."""

    def __init__(self, columns, seed):
        held = np.random.default_rng(seed).permutation(len(columns["user"])) < len(columns["user"]) // 5
        self.train, self.test = ({name: v[part] for name, v in columns.items()} for part in (~held, held))
        self.shape = columns["user"].max() + 1, columns["item"].max() + 1
        liked = (
            columns["rating"] >= np.median(columns["rating"])
            if "rating" in columns
            else np.ones(len(held), bool)
        )
        self.seen, self.relevant = self.matrix(columns, ~held), self.matrix(columns, held & liked).toarray()
        # Peers get the best of these views of the training part.
        self.views = [self.seen] + [self.matrix(columns, ~held & liked)] * ("rating" in columns)

    def matrix(self, columns, rows):
        cells = columns["user"][rows], columns["item"][rows]
        return scipy.sparse.csr_matrix((np.ones(rows.sum(), np.float32), cells), self.shape)

    def ndcg(self, users, items):
        """Of lists given as pairs, by user and then best first."""
        discounts, counts = 1 / np.log2(np.arange(TOP) + 2), self.relevant.sum(1).astype(int)
        ranks = np.arange(len(users)) - np.searchsorted(users, users)
        gains = np.bincount(users, self.relevant[users, items] * discounts[ranks], len(counts))
        return (gains / np.cumsum(discounts)[np.minimum(counts, TOP) - 1])[counts > 0].mean()

    def ndcg_of_scores(self, scores):
        scores = np.array(scores, np.float32, order="C")
        scores[self.seen.nonzero()] = -np.inf
        top = np.argpartition(-scores, TOP, axis=1)[:, :TOP]
        top = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)
        return self.ndcg(np.repeat(np.arange(len(top)), TOP), top.ravel())

    def rmse(self, predictions):
        return np.sqrt(np.mean((predictions - self.test["rating"]) ** 2))


def ease_scores(view):
    """Steck's closed form, whole and unpruned, through the users' side of the same system."""
    gram, dense = (view @ view.T).toarray(), view.toarray()
    for penalty in (30, 60, 120, 250, 500, 1000):
        solved = (view.T @ np.linalg.inv(gram + penalty * np.eye(len(gram), dtype=np.float32))).T
        yield (dense - penalty * solved) / (1 - (dense * solved).sum(0))


def als_scores(view):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    for factors, (alpha, penalty) in product((24, 64), ((1, 5), (4, 20), (10, 60))):
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors, penalty, alpha, iterations=15, random_state=0)
            model.fit(view, show_progress=False)
        yield model.user_factors @ model.item_factors.T


def knn_scores(view):
    from implicit.nearest_neighbours import BM25Recommender, CosineRecommender

    for kind, k in product((CosineRecommender, BM25Recommender), (20, 200)):
        model = kind(K=k)
        model.fit(view.astype(np.float64), show_progress=False)
        yield (view @ model.similarity).toarray()


def popularity_scores(view):
    yield np.broadcast_to(view.getnnz(axis=0), view.shape)


RANKERS = {
    "EASE": ease_scores,
    "ALS": als_scores,
    "implicit KNN": knn_scores,
    "popularity": popularity_scores,
}


def our_scores(split):
    import nearkin

    model = nearkin.Recommender().fit(split.train)
    lists = model.recommend(np.arange(split.shape[0]), TOP)
    scores = {("NDCG@10", OURS): split.ndcg(lists["user"].to_numpy(), lists["item"].to_numpy())}
    if "rating" in split.train:
        predictions = model.predict(split.test["user"], split.test["item"], details=True)["prediction"]
        scores["RMSE", OURS] = split.rmse(predictions.to_numpy())
    return scores


def best_ndcg(ranker, split):
    return float(max(split.ndcg_of_scores(each) for view in split.views for each in ranker(view)))


def surprise_rmse(name, split):
    model, rows = surprise_model(split.train, name)
    return split.rmse(surprise_predictions(model.fit(rows), split.test))


def peer_scores(split):
    content = b"".join(column.tobytes() for part in (split.train, split.test) for column in part.values())
    scores = {}
    for name, ranker in RANKERS.items():
        settings = f"{version('implicit')} {TOP} {inspect.getsource(ranker)}"  # The source holds its grid.
        scores["NDCG@10", name] = kept_score(name, content, settings, partial(best_ndcg, ranker, split))
    for name in ("KNNBaseline", "SVD") if "rating" in split.train else ():
        settings = f"{version('scikit-surprise')} {inspect.getsource(surprise_model)}"
        scores["RMSE", name] = kept_score(name, content, settings, partial(surprise_rmse, name, split))
    return scores


def print_quality():
    warnings.filterwarnings("ignore", "Method expects CSR input")  # implicit converts its own matrix.
    print("| Set | Measure | nearkin | Peers | nearkin over the best |\n|---|---|--:|---|--:|")
    for name, make in SETS.items():
        try:
            columns = make()
        except Unavailable as reason:
            print_row(name, f"skipped: {reason}")
            continue
        splits = (Split(columns, seed) for seed in range(SPLITS))
        runs = [our_scores(split) | peer_scores(split) for split in splits]
        for measure in dict.fromkeys(measure for measure, _ in runs[0]):
            means = {
                who: np.mean([run[what, who] for run in runs]) for what, who in runs[0] if what == measure
            }
            ours, peers = means.pop(OURS), sorted(means, key=means.get, reverse=measure != "RMSE")
            listed = ", ".join(f"{who} {means[who]:.4f}" for who in peers)
            print_row(name, measure, f"{ours:.4f}", listed, f"{ours / means[peers[0]]:.3f}")
