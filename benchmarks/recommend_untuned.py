"""The recommender on jobs that it was not tuned to: single questions, extreme k, raw files, one thread."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import recommend
from benchmarks import recommend_inputs as inputs
from benchmarks.harness import OURS, Case

CALLS, CANDIDATES = 100, 200
_SHOP, _STARS = (
    partial(inputs.purchases, 20_000, 4_800, 500_000),
    partial(inputs.stars, 2_000, 1_200, 120_000),
)


def our_model(data, k=recommend.K, **options):
    import nearkin

    return nearkin.Recommender(**recommend.ITEM_COSINE | {"n_neighbors": k} | options).fit(data)


def implicit_model(matrix, k=recommend.K, threads=0):
    from implicit.nearest_neighbours import CosineRecommender

    model = CosineRecommender(K=k + 1, num_threads=threads)  # It counts an item among its own neighbours.
    model.fit(matrix.astype(np.float64), show_progress=False)
    return model


def _users(matrix, count=CALLS):
    return np.flatnonzero(matrix.getnnz(axis=1))[:count].tolist()


def our_single_lists(matrix):
    model, users = our_model(matrix), _users(matrix)
    return lambda: [model.recommend(user)["score"].to_numpy() for user in users]


def implicit_single_lists(matrix):
    model, users, matrix = implicit_model(matrix), _users(matrix), matrix.astype(np.float64)
    return lambda: [model.recommend(user, matrix[user])[1] for user in users]


def our_similar_items(matrix):
    model, items = our_model(matrix), _users(matrix.T)
    return lambda: [model.similar_items(item)["similarity"].to_numpy() for item in items]


def implicit_similar_items(matrix):
    model, items = implicit_model(matrix), _users(matrix.T)
    return lambda: [model.similar_items(item, 11)[1][1:] for item in items]


def our_long_lists(matrix):
    model, users = our_model(matrix), _users(matrix, 1000)
    return lambda: model.recommend(users, 1000)["score"].to_numpy().reshape(len(users), -1)


def implicit_long_lists(matrix):
    model, users = implicit_model(matrix), _users(matrix, 1000)
    rows = matrix[users].astype(np.float64)
    return lambda: model.recommend(np.array(users), rows, N=1000)[1]


def check_best_scores(_, answers):
    """Ties at an item's last neighbour may fall either way, so a few scores may differ."""
    for name in answers.keys() - {OURS}:
        pairs = zip(answers[OURS], answers[name], strict=True)
        assert np.mean([np.isclose(ours[0], theirs[0], rtol=1e-3) for ours, theirs in pairs]) > 0.9, name


def our_fit(matrix, k, threads):
    def call():
        model = our_model(matrix, k, n_jobs=threads or None)
        return [model.recommend(history=[item], n=1)["score"].to_numpy() for item in model.items_[:3]]

    return call


def similaripy_fit(matrix, k, threads):
    import similaripy

    def call():
        found = similaripy.cosine(matrix.T, k=k + 1, verbose=False, format_output="csr", num_threads=threads)
        return [np.sort(found[[item]].data)[-2:-1] for item in _users(matrix.T, 3)]

    return call


def _fit_case(name, job, k, threads=0):
    contenders = {OURS: our_fit, "similaripy": similaripy_fit}
    contenders = {who: partial(each, k=k, threads=threads) for who, each in contenders.items()}
    return Case(name, job, None, _SHOP, contenders, check_best_scores)


def our_predictions(columns, items):
    import nearkin

    model = nearkin.Recommender("item", "cosine", 40, 100, "baseline").fit(columns)
    asked = np.unique(columns["item"])[:items]
    return lambda: np.array([model.predict(user, asked) for user in columns["user"][:20].tolist()])


def surprise_predictions(columns, items):
    model, rows = recommend.surprise_model(columns)
    asked = np.unique(columns["item"])[:items].tolist()
    model.fit(rows)
    return lambda: np.array(
        [[model.predict(user, i).est for i in asked] for user in columns["user"][:20].tolist()]
    )


def check_predictions(_, answers):
    """The two shrink their biases differently, so they agree only roughly."""
    for ratings in answers.values():
        assert np.abs(ratings - answers[OURS]).mean() < 0.15


def _predict_case(name, job, items):
    contenders = {OURS: our_predictions, "Surprise": surprise_predictions}
    contenders = {who: partial(each, items=items) for who, each in contenders.items()}
    return Case(name, job, None, _STARS, contenders, check_predictions, calls=20)


def click_log():
    """The bytes of a CSV file with text ids, in which each pair comes up four times on average."""
    import polars as pl

    who, what = inputs.pairs(40_000, 9_600, 250_000)
    rows = np.random.default_rng(0).integers(0, len(who), 1_000_000)
    log = pl.DataFrame({"user": who[rows], "item": what[rows]})
    return log.select(user=pl.format("u-{}", "user"), item=pl.format("SKU{}", "item")).write_csv().encode()


def _with_file(content, read):
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "log.csv").write_bytes(content)
    return lambda: read(Path(folder.name, "log.csv"))


def our_log(content):
    return _with_file(content, lambda path: our_model(path).summary()["pairs"])


def similaripy_log(content):
    import polars as pl
    import scipy.sparse
    import similaripy

    def read(path):
        pairs = pl.read_csv(path).unique().select(pl.all().rank("dense") - 1)
        cells = pairs["item"].to_numpy(), pairs["user"].to_numpy()
        matrix = scipy.sparse.csr_matrix((np.ones(len(pairs), np.float32), cells))
        similaripy.cosine(matrix, k=recommend.K + 1, verbose=False, format_output="csr")
        return matrix.nnz

    return _with_file(content, read)


def check_equal(_, answers):
    assert len(set(answers.values())) == 1, answers


def our_cold_list(matrix):
    import nearkin

    folder, user = tempfile.TemporaryDirectory(), _users(matrix)[0]
    our_model(matrix).save(Path(folder.name, "m.kin"))
    return lambda: [nearkin.load(Path(folder.name, "m.kin")).recommend(user)["score"].to_numpy()]


def implicit_cold_list(matrix):
    """It saves no histories, so the user's row is at hand for nothing."""
    folder, user, model = tempfile.TemporaryDirectory(), _users(matrix)[0], implicit_model(matrix)
    model.save(str(Path(folder.name, "m.npz")))
    row = matrix[user].astype(np.float64)
    return lambda: [type(model).load(str(Path(folder.name, "m.npz"))).recommend(user, row)[1]]


def _implicit_case(name, job, ours, theirs, calls=1):
    return Case(name, job, None, _SHOP, {OURS: ours, "implicit": theirs}, check_best_scores, calls)


CASES = [
    _implicit_case("recommend-one", "Top ten for one user", our_single_lists, implicit_single_lists, CALLS),
    _implicit_case(
        "recommend-similar", "Ten items like one", our_similar_items, implicit_similar_items, CALLS
    ),
    _implicit_case("recommend-long", "Top 1,000 for 1,000 users", our_long_lists, implicit_long_lists),
    _implicit_case("recommend-cold", "Load a model and list for one user", our_cold_list, implicit_cold_list),
    _predict_case("recommend-rating", "Predict one rating", 1),
    _predict_case("recommend-candidates", f"Predict one user's ratings of {CANDIDATES} items", CANDIDATES),
    _fit_case("recommend-k1", "Item cosine, top 1, one thread; 20k x 4.8k, 500k", 1, threads=1),
    _fit_case("recommend-k1000", "Item cosine, top 1,000; 20k x 4.8k, 500k", 1000),
    Case(
        "recommend-log",
        "Item cosine from a CSV log of 1M repeated clicks, text ids",
        None,
        click_log,
        {OURS: our_log, "Polars and similaripy": similaripy_log},
        check_equal,
    ),
]
