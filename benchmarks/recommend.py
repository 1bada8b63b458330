"""The recommender's speed and memory, beside similaripy, implicit and Surprise."""

from functools import partial

import numpy as np

from benchmarks import recommend_inputs as inputs
from benchmarks.harness import OURS, Case

K, TOP = 100, 10
ITEM_COSINE = {"method": "item", "similarity": "cosine", "n_neighbors": K, "shrinkage": 0}


def _recommender():
    import nearkin

    return nearkin.Recommender


def our_cosine(matrix):
    make = _recommender()

    def call():
        model = make(**ITEM_COSINE).fit(matrix)
        # Scores for a visitor with one item are that item's stored similarities.
        return [model.recommend(history=[item], n=K)["score"].to_numpy() for item in model.items_[:3]]

    return call


def _first_rows(similarities, matrix, skip):
    rows = similarities.tocsr()[np.flatnonzero(matrix.getnnz(axis=0))[:3]]
    return [np.sort(row.data)[::-1][skip:] for row in rows]


def similaripy_cosine(matrix):
    import similaripy

    # Like implicit, it counts an item among its own neighbours.
    return lambda: similaripy.cosine(matrix.T, k=K + 1, verbose=False, format_output="csr")


def implicit_cosine(matrix):
    from implicit.nearest_neighbours import CosineRecommender

    def call():
        model = CosineRecommender(K=K + 1)
        model.fit(matrix, show_progress=False)
        return model.similarity

    return call


def check_cosine(matrix, answers):
    from scipy.sparse import csr_matrix

    for name in answers.keys() - {OURS}:
        for ours, theirs in zip(
            answers[OURS], _first_rows(csr_matrix(answers[name]), matrix, 1), strict=True
        ):
            np.testing.assert_allclose(ours[: len(theirs)], theirs, rtol=1e-4, err_msg=name)


def our_lists(matrix, **settings):
    model = _recommender()(**settings).fit(matrix)
    return lambda: model.recommend(n=TOP)


def implicit_lists(matrix):
    from implicit.nearest_neighbours import CosineRecommender

    model, matrix = CosineRecommender(K=K + 1), matrix.astype(np.float64)
    model.fit(matrix, show_progress=False)
    users = np.flatnonzero(matrix.getnnz(axis=1))
    return lambda: model.recommend(users, matrix[users], N=TOP)


def check_unseen(matrix, answers):
    users, items = (np.array(answers[OURS][name].to_list()) for name in ("user", "item"))
    assert len(users) == TOP * np.count_nonzero(matrix.getnnz(axis=1))
    assert not matrix[users, items].any()


def check_lists(matrix, answers):
    check_unseen(matrix, answers)
    if "implicit" in answers:  # Ties at an item's last neighbour may fall either way.
        close = np.isclose(answers[OURS]["score"].to_numpy(), answers["implicit"][1].ravel(), rtol=1e-3)
        assert close.mean() > 0.95, close.mean()


def split_stars(users, items, count):
    columns, cut = inputs.stars(users, items, count), count * 4 // 5
    return tuple(
        {name: values[part] for name, values in columns.items()} for part in (slice(cut), slice(cut, None))
    )


def surprise_model(train, name="KNNBaseline"):
    """An unfitted model of Surprise's, and the training set in its own form."""
    import pandas as pd
    import surprise

    reader = surprise.Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    rows = surprise.Dataset.load_from_df(pd.DataFrame(train), reader).build_full_trainset()
    if name == "SVD":
        return surprise.SVD(random_state=0), rows
    return surprise.KNNBaseline(
        sim_options={"name": "pearson_baseline", "user_based": False}, verbose=False
    ), rows


def surprise_predictions(model, test):
    pairs = zip(test["user"].tolist(), test["item"].tolist(), strict=True)
    return np.array([model.predict(user, item).est for user, item in pairs])


def our_ratings(data):
    (train, test), make = data, _recommender()
    return lambda: make("item", "cosine", 40, 100, "baseline").fit(train).predict(test["user"], test["item"])


def surprise_ratings(data):
    model, rows = surprise_model(data[0])
    return lambda: surprise_predictions(model.fit(rows), data[1])


def check_ratings(data, answers):
    errors = {name: np.sqrt(np.mean((ratings - data[1]["rating"]) ** 2)) for name, ratings in answers.items()}
    assert errors[OURS] <= 1.005 * min(errors.values()) < data[1]["rating"].std(), errors


def our_default_fit(columns):
    make = _recommender()
    return lambda: make().fit(columns).summary()


def our_whole_job(columns):
    """Fit with tuning, list the top ten of every user, and predict some ratings."""
    make = _recommender()

    def call():
        model = make().fit(columns)
        model.recommend(n=TOP)
        model.predict(columns["user"][:100], columns["item"][:100])
        return model.summary()

    return call


def surprise_fit(columns):
    model, rows = surprise_model(columns)
    return lambda: model.fit(rows).sim.shape


def check_size(columns, answers):
    assert answers[OURS]["pairs"] == len(columns["user"])


_PURCHASES, _MILLION = partial(inputs.purchases, 100_000, 20_000, 5_000_000), (6040, 3706, 1_000_000)
CASES = [
    Case(
        "item-cosine",
        "Item cosine, top 100; 100k users x 20k items, 5M",
        2,
        _PURCHASES,
        {OURS: our_cosine, "similaripy": similaripy_cosine, "implicit": implicit_cosine},
        check_cosine,
    ),
    Case(
        "top-ten",
        "Top ten for 100k users, item cosine",
        2,
        _PURCHASES,
        {OURS: partial(our_lists, **ITEM_COSINE), "implicit": implicit_lists},
        check_lists,
    ),
    Case(
        "top-ten-default",
        "Top ten for 100k users, default settings",
        2,
        _PURCHASES,
        {OURS: our_lists, "implicit": implicit_lists},
        check_unseen,
    ),
    Case(
        "ratings-fixed",
        "1M ratings, fixed settings, fit and predict",
        20,
        partial(split_stars, *_MILLION),
        {OURS: our_ratings, "Surprise": surprise_ratings},
        check_ratings,
    ),
    Case(
        "ratings-default",
        "1M ratings, default fit with tuning",
        3,
        partial(inputs.stars, *_MILLION),
        {OURS: our_default_fit, "Surprise": surprise_fit},
        check_size,
    ),
    Case(
        "ratings-20m",
        "20M ratings, default fit and every top ten",
        0,
        partial(inputs.stars, 138_000, 27_000, 20_000_000),
        {OURS: our_whole_job},
        check_size,
    ),
]
