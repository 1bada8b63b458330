import numpy as np
import polars as pl
import pytest

import nearkin as nk

FILMS = ["Star Wars", "Jurassic Park", "Terminator 2", "Independence Day"]
SEEN = {
    "Sally": [7, 6, 3, 7],
    "Bob": [7, 4, 4, 6],
    "Chris": [3, 7, 7, 2],
    "Lynn": [4, 4, 6, 2],
    "Karen": [7, 4, 3],
}
KAREN = {user: dict(zip(FILMS, ratings, strict=False)) for user, ratings in SEEN.items()}
METHODS = ["auto", "user", "item", "rp3beta", "ease"]


def test_karen():
    model = nk.Recommender(method="user", similarity="cosine", n_neighbors=1, shrinkage=0, center=None).fit(
        KAREN
    )
    similar = model.similar_users("Karen")
    assert similar["user"].to_list() == ["Bob", "Sally", "Lynn", "Chris"]
    assert similar["similarity"].to_list() == pytest.approx([0.9946, 0.9832, 0.8740, 0.7867], abs=5e-5)
    assert model.predict("Karen", "Independence Day").tolist() == [6]
    assert model.recommend("Karen").select("item", "source").rows() == [("Independence Day", "user")]
    assert model.explain("Karen", FILMS[3], of="rating").rows() == [("user", "Bob", FILMS[3], 6, 1, 6)]
    assert model.recommend(history=KAREN["Karen"])["item"].to_list() == ["Independence Day"]


@pytest.mark.parametrize(
    "options", [{}, {"method": "user"}, {"method": "user", "similarity": "cosine", "center": None}]
)
def test_one_shared_item_is_no_perfect_match(options):
    ratings = {
        "a": {"x": 5, "y": 4, "z": 1},
        "twin": {"x": 5, "y": 5, "z": 1, "t": 5},
        "foe": {"x": 1, "t": 1},
    }
    model = nk.Recommender(n_neighbors=1, **options).fit(ratings)
    assert model.similar_users("a", 1)["user"].to_list() == ["twin"]
    assert "foe" not in model.explain("a", "t", of="rating")["user"]
    assert "twin" in model.explain("a", "t", of="rating")["user"]


@pytest.mark.parametrize(
    ("low", "high"), [(-10, 0), (0, 1), (1, 10), (3, 3), (1e-30, 5e-30), (1e12, 1e12 + 4)]
)
def test_any_scale_counts_as_given_and_bounds_predictions(low, high):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((40, 30)) < 0.6)
    frame = pl.DataFrame({"user": users, "item": items, "rating": np.where((users + items) % 2, low, high)})
    model = nk.Recommender().fit(frame)
    assert model.summary()["pairs"] == len(frame)
    users, items = np.indices((40, 30)).reshape(2, -1)
    predictions = model.predict(users, items)
    assert low <= predictions.min() <= predictions.max() <= high
    assert np.abs(predictions - np.where((users + items) % 2, low, high)).mean() <= 0.1 * (high - low)


def test_an_empty_rating_is_left_out_and_counted(caplog):
    model = nk.Recommender().fit(pl.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "rating": [4, None, 2]}))
    assert model.summary()["pairs"] == 2
    assert caplog.messages == ["Left out 1 row with no rating."]


def test_the_later_rating_holds_and_interactions_count_once():
    frame = pl.DataFrame(
        {"user": [1, 1, 2, 2], "item": [7, 7, 7, 8], "rating": [1, 4, 3, 5], "time": [9, 5, 1, 1]}
    )
    assert nk.Recommender().fit(frame.drop("time")).summary()["scale"] == [3, 5]
    assert nk.Recommender().fit(frame).summary()["scale"] == [1, 5]
    assert nk.Recommender().fit(frame[[0, 2, 3]]).partial_fit(frame[1]).summary()["scale"] == [1, 5]
    assert nk.Recommender().fit(frame).partial_fit(frame[1].drop("time")).summary()["scale"] == [3, 5]
    plain = frame.select("user", "item")
    assert nk.Recommender().fit(plain).recommend().equals(nk.Recommender().fit(plain[1:]).recommend())
    counted = nk.Recommender().fit(frame.rename({"rating": "count"}))
    assert counted.explain(1, 8)["count"].to_list() == [5]


@pytest.mark.parametrize("method", METHODS)
def test_lists_never_hold_a_seen_item_and_fall_back_on_popular_ones(method):
    ratings = {1: {"a": 1, "b": 5}, 2: {"a": 5, "b": 5, "c": 5}, 3: {"d": 5}, 4: {"b": 5}}
    model = nk.Recommender(method).fit(ratings)
    assert sorted(model.recommend(1, n=10)["item"]) == ["c", "d"]
    assert model.recommend("1").equals(model.recommend(1))
    assert model.recommend(1.0).equals(model.recommend(np.int8(1)))
    assert model.recommend("nobody", n=2).rows() == [
        ("nobody", "b", 0, "popular"),
        ("nobody", "c", 0, "popular"),
    ]
    assert model.recommend(3)["source"].unique().to_list() == ["popular"]
    assert model.similar_users(3).is_empty()
    assert 3 not in model.similar_users(2)["user"]
    assert "b" not in model.similar_items("b")["item"]
    assert model.predict([99, 1], ["a", "zzz"], details=True)["source"].to_list() == ["baseline"] * 2


@pytest.mark.parametrize("method", METHODS)
def test_dislikes_count(method):
    fans = {f"s{n}": {"Alien": 5, "Aliens": 5, "Up": 3} for n in range(6)}
    others = {f"r{n}": {"Amelie": 5, "Up": 4} | ({"Alien": 1} if n else {}) for n in range(3)}
    model = nk.Recommender(method, center="auto" if method != "user" else "baseline").fit(fans | others)
    assert model.recommend(history={"Alien": 5}, exclude="Up")["item"][0] == "Aliens"
    assert model.recommend(history={"Alien": 1}, exclude="Up")["item"][-1] == "Aliens"


def test_two_films_with_one_title_are_two_items():
    titles = {1: "Hamlet (1990)", 2: "Hamlet (1990)", 3: "Matrix, The (1999)", 4: "Unrated"}
    model = nk.Recommender().fit([("a", 1), ("a", 3), ("b", 2), ("b", 3)], titles=titles)
    assert model.similar_items("the matrix").select("item", "title").rows() == [
        (1, titles[1]),
        (2, titles[2]),
    ]
    with pytest.raises(ValueError, match=r"\(id 1\) or .*\(id 2\)"):
        model.similar_items("Hamlet")
    with pytest.raises(ValueError, match=r"Did you mean 'Matrix, The \(1999\)'"):
        model.similar_items("Matirx")
    with pytest.raises(ValueError, match="nobody in the data has it"):
        model.similar_items(4)


def test_groceries_are_not_all_whole_milk(public_data):
    model = nk.Recommender().fit(public_data / "ratings/groceries.csv")
    assert (len(model.users_), len(model.items_)) == (9835, 169)
    firsts = {item: model.similar_items(item, 1)["item"][0] for item in model.items_}
    assert list(firsts.values()).count("whole milk") < 17
    assert (firsts["flour"], firsts["ham"]) == ("sugar", "processed cheese")
