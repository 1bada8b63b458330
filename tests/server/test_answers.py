"""Each endpoint gives what the library gives, in the shape that OpenAPI promises."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import nearkin as nk
from nearkin.server import answers

RNG = np.random.default_rng(0)
POINTS, CODES = RNG.normal(size=(60, 3)), RNG.integers(0, 2, (60, 6))
WORDS = ["apple", "ample", "maple", "table", "cable", "zebra"]
SETS = [{"a", "b"}, {"b", 3}, {"c"}, {"a", "c", 3}]
NAMED = pl.DataFrame(POINTS, ["x", "title", "$ref"])
MIXED = pl.DataFrame({"size": POINTS[:, 0], "colour": RNG.choice(["red", "blue"], 60)})
SPARSE = [{"indices": [4, 1], "values": [1, 2.5]}, {"indices": [], "values": []}]
SPARSE_MATRIX = csr_array([[0, 2.5, 0, 0, 1, 0], [0] * 6])
# The data, the metric, and the queries in JSON and for the library.
LAYOUTS = {
    "vectors": (POINTS, "euclidean", [[0, 1, 0.5], [2, 2, 2]], None),
    "float32": (POINTS.astype(np.float32), "cosine", [[0.1, 1, 0.5]], None),
    "huge": (np.arange(5)[:, None] + 2**60, "manhattan", [[2**60 + 3]], None),
    "named": (NAMED, "euclidean", [{"$ref": 1, "x": 2, "title": 3}], [[2, 3, 1]]),
    "places": (POINTS[:, :2] * 20, "haversine", [[48.8, 2.3]], None),
    "bits": (CODES.astype(bool), "jaccard", [[True, False, 1, 0, 1, 1]], None),
    "symbols": ([["a", "x"], ["a", "y"], ["b", "y"]], "hamming", [["b", "z"]], None),
    "letters": (WORDS, "hamming", ["fable"], None),
    "strings": (WORDS, "edit", ["appel", "café", ""], None),
    "sets": (SETS, "jaccard", [["a", 3, 3], []], [{"a", 3}, set()]),
    "sparse": (csr_array(CODES * 1.5), "cosine", SPARSE, SPARSE_MATRIX),
    "table": (MIXED, "gower", [{"size": "0.5", "colour": "RED"}, {"size": None, "colour": "teal"}], None),
}


@pytest.fixture(scope="module")
def client(start, classifier, regressor, recommenders):
    show = ["churn:@row,@target,customer_id,age,salary,plan,joined"]
    show += [f"{name}:@history,@users" for name in recommenders]
    return start({"churn": classifier, "fee": regressor, **recommenders}, show=show)


def test_classes(client, ask, classifier, rows):
    answer = ask(client, "churn/predict", rows=rows)

    answers.Predictions.model_validate(answer)
    found = pl.DataFrame(answer["predictions"])
    assert found["prediction"].to_list() == classifier.predict(rows).tolist()
    assert found["probabilities"].struct.fields == ["no", "yes"]
    assert (found["probabilities"].struct.unnest().to_numpy() == classifier.predict_proba(rows)).all()
    assert found["unusual"].to_list() == classifier.is_unusual(rows).tolist()


def test_numbers_and_intervals(client, ask, regressor, rows):
    found = pl.DataFrame(ask(client, "fee/predict", rows=rows, interval=0.8)["predictions"])

    assert found["prediction"].to_list() == regressor.predict(rows).tolist()
    assert (found["low", "high"].to_numpy() == regressor.predict_interval(rows, 0.8)).all()
    assert "low" not in ask(client, "fee/predict", rows=rows)["predictions"][0]


def test_a_category_in_another_case_is_the_same(client, ask, rows):
    spellings = [rows[0] | {"plan": plan} for plan in ("secret gold", " Secret GOLD ")]
    first, second = ask(client, "churn/predict", rows=spellings)["predictions"]
    assert first == second


def test_an_explanation_with_everything_shown(client, ask, classifier, rows):
    answer = ask(client, "churn/explain", rows=rows)

    answers.Explanations.model_validate(answer)
    for found, whole in zip(answer["explanations"], classifier.explain(rows), strict=True):
        expected = whole.to_dict()
        for part in ("prediction", "probabilities", "distance_shares", "combined", "unusual"):
            assert found[part] == expected[part]
        unlisted = ("name", "shared_words")
        assert found["neighbors"] == [
            {part: each[part] for part in each if part not in unlisted} for each in expected["neighbors"]
        ]


@pytest.mark.parametrize("method", ["item", "user"])
def test_recommending(client, ask, recommenders, method):
    model, history = recommenders[method], {"Film 1": 5, "102": 1}

    def listed(**fields):
        answer = ask(client, f"{method}/recommend", **fields)
        answers.Recommendations.model_validate(answer)
        return answer["items"]

    def expected(*given, **options):
        return model.recommend(*given, **options).drop("user").to_dicts()

    assert listed(user="secret3", n=4, why=True) == expected("secret3", 4, why=True)
    assert listed(user="nobody") == expected("nobody")
    assert listed(history=history, exclude=[105]) == expected(history=history, exclude=[105])
    assert listed(history=[101, "Film 3"], among=[104, 105]) == expected(history=[101, 103], among=[104, 105])
    assert {each["source"] for each in listed(history=[])} == {"popular"}
    assert listed(history=[101], among=["unheard of"]) == []
    assert ask(client, f"{method}/recommend", history={"Flim 1": 5, "102": 4})["unknown"] == ["Flim 1"]


@pytest.mark.parametrize("method", ["item", "user"])
def test_ratings_likenesses_and_terms(client, ask, recommenders, method):
    model, users, items = recommenders[method], ["secret1", "nobody", "secret2"], [101, 102, "Film 7"]
    pairs = [{"user": user, "item": item} for user, item in zip(users, items, strict=True)]

    def found(action, part, **fields):
        return ask(client, f"{method}/{action}", **fields)[part]

    assert found("ratings", "ratings", pairs=pairs) == model.predict(users, items, details=True).to_dicts()
    assert found("similar-items", "items", item="film 2", n=3) == model.similar_items(102, 3).to_dicts()
    assert found("similar-users", "users", user="secret1") == model.similar_users("secret1").to_dicts()
    for of in ("score", "rating"):
        terms = found("explain", "terms", user="secret1", item=103, of=of)
        assert terms == model.explain("secret1", 103, of=of).to_dicts()


def test_a_recommender_fitted_on_pandas_without_ratings(start, ask, ratings):
    import pandas as pd

    model = nk.Recommender("ease").fit(pd.DataFrame(ratings.drop("rating").to_dict(as_series=False)))
    client = start({"shop": model})

    found = ask(client, "shop/recommend", user="secret1")["items"]

    assert found == model.recommend("secret1").drop(columns="user").to_dict("records")
    ask(client, "shop/ratings", 404, pairs=[])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_searching_any_layout(start, ask, tmp_path, layout):
    data, metric, queries, own = LAYOUTS[layout]
    index = nk.Index(data, metric)
    index.save(tmp_path / "index.kin")
    client = start({"index": nk.load(tmp_path / "index.kin")})

    answer = ask(client, "index/search", queries=queries, k=3)

    expected = index.search(queries if own is None else own, 3)
    assert answer == {"rows": expected.rows.tolist(), "distances": expected.distances.tolist()}
    assert len(ask(client, "index/search", queries=queries)["rows"][0]) == min(10, len(index))


def test_a_radius_and_removed_rows(start, ask):
    index = nk.Index(POINTS)
    index.remove([0])
    distances = cdist(POINTS[:1], POINTS)[0]

    answer = ask(start({"index": index}), "index/search", queries=POINTS[:1].tolist(), radius=1, k=60)

    assert answer["rows"] == [distances.argsort()[1 : (distances <= 1).sum()].tolist()]


@pytest.mark.parametrize(
    ("data", "queries", "own"),
    [
        (POINTS, [[0, None, 0.5]], None),
        (["good film", "bad film", "good play", "very bad play"], ["a good book"], None),
        (SETS, [["a", 3]], [{"a", 3}]),
        (csr_array(CODES * 1.5), SPARSE, SPARSE_MATRIX),
    ],
    ids=["array", "texts", "sets", "sparse"],
)
def test_predictors_of_other_data(start, ask, data, queries, own):
    model = nk.Classifier(3, weights="uniform", feature_weights=None)
    model.fit(data, np.arange(len(data) if isinstance(data, list) else 60) % 2 == 0)
    client = start({"model": model})

    found = ask(client, "model/predict", rows=queries)["predictions"]

    expected = model.predict_proba(queries if own is None else own)
    assert [each["probabilities"] for each in found] == [
        {"false": a, "true": b} for a, b in expected.tolist()
    ]
    assert len(ask(client, "model/explain", rows=queries)["explanations"]) == len(queries)


@pytest.mark.parametrize(
    ("model", "data", "queries"),
    [
        (nk.KMeans(3), MIXED, MIXED.to_dicts()),
        (nk.KMeans(3, scale=None), POINTS, POINTS.tolist()),
        (nk.KMedoids(2, metric="edit"), WORDS, WORDS),
        (nk.KMedoids(2, metric="precomputed"), cdist(POINTS, POINTS), cdist(POINTS, POINTS).tolist()),
    ],
    ids=["table", "array", "strings", "distances"],
)
def test_clusters(start, ask, model, data, queries):
    client = start({"groups": model.fit(data)})
    assert ask(client, "groups/assign", rows=queries)["clusters"] == model.labels_.tolist()


def test_health_listing_and_openapi(client):
    listed, paths = client.get("/").json(), client.get("/openapi.json").json()["paths"]

    assert client.get("/health").json() == {"status": "ok"}
    assert {path for model in listed["models"].values() for path in model["endpoints"]} == {
        path for path in paths if path.startswith("/models")
    }
    body = paths["/models/churn/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    row = body["properties"]["rows"]["items"]
    assert row["required"] == ["age", "salary", "plan", "joined"]
    assert row["properties"]["joined"]["type"] == ["string", "null"]
    assert "customer_id" in row["properties"]
