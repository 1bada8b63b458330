import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin as nk
from nearkin.recommend.interactions import Interactions
from nearkin.storage import mapped
from tests.recommend import formulas

CASES = [(method, "rating", 60) for method in ("auto", "user", "item", "rp3beta", "svd")]
CASES += [("ease", "rating", 25), ("ease", "count", 60), ("user", None, 60), ("auto", None, 60)]


@pytest.fixture(scope="module", params=CASES, ids=str)
def fitted(request):
    method, kind, users = request.param
    frame = formulas.as_frame(formulas.random_grid(0, users, 50, whole=True), kind)
    return nk.Recommender(method).fit(frame), frame.sample(fraction=1, shuffle=True, seed=0)


def assert_same(a, b):
    assert a.recommend().equals(b.recommend())
    assert a.similar_items(3).equals(b.similar_items(3))
    if a.settings()["predicting"]:
        assert_array_equal(a.predict(5, a.items_), b.predict(5, a.items_))


def test_contributions_add_up(fitted):
    model, frame = fitted
    for user, item, score, _ in model.recommend([0, 7], n=50)[::5].rows():
        terms = model.explain(user, item)
        assert terms["contribution"].sum() == pytest.approx(score, abs=1e-5)
        assert len(terms.join(frame, on=frame.columns, how="semi", coalesce=True)) == len(terms)
        if "rating" in frame.columns:
            total = model.explain(user, item, of="rating")["contribution"].sum()
            assert total == pytest.approx(model.predict(user, item)[0], abs=1e-5)


def test_a_visitor_is_scored_as_a_user_with_that_history(fitted):
    model, frame = fitted
    own = frame.filter(user=7).drop("user")
    history = dict(own.rows()) if own.width == 2 else own["item"]
    lists = model.recommend(history=history, why=True)
    assert model.explain(item=lists["item"][0], history=history)["contribution"].sum() == pytest.approx(
        lists["score"][0], abs=1e-5
    )
    assert not set(lists["item"]) & set(own["item"])
    if lists["source"][0] != "user":  # There, the user is the visitor's nearest neighbour.
        assert lists.drop("user").equals(model.recommend(7, why=True).drop("user"))


def test_partial_fit_and_remove_equal_a_refit(fitted):
    model, frame = fitted
    late = (pl.col("user") < 2) | (pl.col("item") == 1) | (pl.int_range(pl.len()) < 40)
    grown = nk.Recommender(**model.settings()).fit(frame.filter(~late)).partial_fit(frame.filter(late))
    assert not grown.cv_results_
    assert_same(grown, model)
    user, item = frame.filter(pl.col("user") > 8, pl.col("item") > 8).row(0)[:2]
    grown.remove(user=[0, "2"]).remove(item=4).remove(user=user, item=item)
    rest = frame.remove(pl.col("user").is_in([0, 2]) | (pl.col("item") == 4)).remove(user=user, item=item)
    assert_same(grown, nk.Recommender(**model.settings()).fit(rest))
    assert 0 not in grown.users_


def test_saving_threads_batches_and_row_order_change_nothing(fitted, tmp_path):
    model, frame = fitted
    model.save(tmp_path / "m.kin")
    assert_same(nk.load(tmp_path / "m.kin"), model)
    assert_same(pickle.loads(pickle.dumps(model)), model)
    assert_same(nk.Recommender(model.method, n_jobs=1).fit(frame), model)
    with ThreadPoolExecutor(4) as pool:
        assert pl.concat(pool.map(model.recommend, model.users_)).equals(model.recommend())


def test_a_mapped_model_answers_and_changes_as_any_other(fitted, tmp_path, monkeypatch):
    model, frame = fitted
    model.save(path := tmp_path / "m.kin")
    plain = nk.load(path)
    monkeypatch.setattr(mapped, "MAPPED_BYTES", 1)
    loaded = nk.load(path)
    assert not loaded._model.data.pairs.columns.flags.writeable
    assert_same(loaded, model)
    for question in ({"users": [0, 7]}, {"history": [1, 2]}):
        assert loaded.recommend(**question, n=50, why=True).equals(
            model.recommend(**question, n=50, why=True)
        )
    for each in (plain, loaded):
        each.remove(item=4).partial_fit(frame[:5].with_columns(user=99))
    loaded.save(path)
    assert_same(nk.load(path), plain)


def test_damage_to_a_mapped_model_is_not_saved_after_a_change(tmp_path, monkeypatch):
    nk.Recommender().fit([(1, 1, 5), (1, 2, 3.25), (2, 1, 4), (3, 2, 4)]).save(path := tmp_path / "m.kin")
    path.write_bytes(path.read_bytes().replace(np.float64(3.25).tobytes(), np.float64(3.5).tobytes()))
    monkeypatch.setattr(mapped, "MAPPED_BYTES", 1)
    with pytest.raises(ValueError, match="damaged"):
        nk.load(path).remove(user=3).save(tmp_path / "later.kin")


def test_a_loaded_model_lists_without_reading_other_users_ratings(tmp_path, monkeypatch):
    model = nk.Recommender("rp3beta").fit(formulas.as_frame(formulas.random_grid(0, 60, 50)))
    model.save(tmp_path / "m.kin")
    expected, read = model.recommend(7, n=50, why=True), []
    monkeypatch.setattr(
        Interactions, "numbers", property(lambda data: read.append(len(data.users)) or data.values)
    )
    assert nk.load(tmp_path / "m.kin").recommend(7, n=50, why=True).equals(expected)
    assert set(read) == {1}


def test_removing_pairs_takes_only_those_named():
    rows = [(user, item) for user in "abc" for item in "xy"]
    model = nk.Recommender().fit(rows).remove(user=["a", "b"], item=["x", "y"])
    assert model.recommend().select("user", "item").rows() == [("a", "x"), ("b", "y")]


def test_a_history_may_be_a_pandas_series():
    frame = formulas.as_frame(formulas.random_grid(0, 30, 20, whole=True))
    model, own = nk.Recommender().fit(frame), pd.DataFrame(frame.filter(user=7).to_dict(as_series=False))
    assert model.recommend(history=own.set_index("item")["rating"])["item"].equals(model.recommend(7)["item"])
    liked = model.recommend(history=own["item"].to_list())
    for items in (own["item"], own.set_index("user")["item"], pd.Series(own["item"].to_list())):
        assert model.recommend(history=items).equals(liked)


def test_titles_may_be_a_dict_of_columns():
    titles = {"id": [1, 2], "title": ["Tea", "Jam"]}
    model = nk.Recommender().fit([(1, 1), (1, 2), (2, 1)], titles=titles)
    assert model.recommend(2)["title"].to_list() == ["Jam"]


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("odd", ["5", "05", "+5", "9223372036854775807", "9223372036854775808"])
def test_a_files_ids_are_integers_only_if_all_spell_one(tmp_path, rows, odd):
    users = [odd, *map(str, range(10, 10 + rows))]
    (tmp_path / "r.csv").write_text("user,item\n" + "".join(f"{user},a\n" for user in users))
    model = nk.Recommender("item", "cosine", 5, 0).fit(tmp_path / "r.csv")
    is_whole = odd in ("5", "9223372036854775807")
    assert model.users_.tolist() == sorted(map(int, users) if is_whole else users)
    assert len(model.similar_users(odd, 2)) == 2


def test_filters(fitted, caplog):
    model, _ = fitted
    everything = model.recommend([3, 999], n=50)
    lists = model.recommend([3, 999, 3], n=4, among=[*range(20), 777], exclude={5, 6})
    expected = everything.filter(pl.col("item") < 20, ~pl.col("item").is_in([5, 6]))
    assert lists.equals(expected.group_by("user", maintain_order=True).head(4))
    assert "no item 777" in caplog.text
    assert model.recommend(3, among=[]).is_empty()
    assert model.recommend([]).is_empty()


def test_pandas_in_pandas_out_with_the_users_own_ids():
    frame = pd.DataFrame(
        {"Customer ID": ["007", "007", "7", "7", "8"], "SKU": [10, 20, 10, 30, 10], "stars": [5, 4, 5, 4, 2]}
    )
    model = nk.Recommender().fit(frame, titles=pd.Series({10: "Tea", 30: "Jam"}))
    lists = model.recommend(pd.Series(["007"]), why=True)
    assert lists.drop(columns=["score", "source"]).values.tolist() == [
        ["007", 30, "Jam", "because you liked Tea"]
    ]
    terms = model.explain("007", "jam", of="rating")
    assert terms["item"].isna().tolist()[:2] == [True, True]
    assert_allclose(terms["contribution"].sum(), model.predict("007", "Jam"), atol=1e-5)
    assert model.partial_fit([(9, "x1", 3)]).items_.tolist() == ["10", "20", "30", "x1"]


def test_a_failed_update_changes_nothing():
    model = nk.Recommender().fit([(1, 1, 5), (1, 2, 3), (2, 1, 4)])
    before = model.recommend()
    for rows, message in (([(3, 1, "good")], "'good'"), ({"user": [3], "item": [1]}, "no rating column")):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows)
    assert model.recommend().equals(before)


def test_later_edits_to_the_input_do_not_reach_the_model():
    columns = {"user": np.array([1, 1, 2]), "item": np.array([1, 2, 1]), "rating": np.array([5.0, 3, 4])}
    model = nk.Recommender().fit(columns)
    columns["rating"][:] = 0
    assert model.explain(2, 2)["rating"].to_list() == [4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "eas"}, "Did you mean 'ease'"),
        ({"n_neighbors": 0}, "whole number"),
        ({"shrinkage": float("nan")}, "0 or more"),
        ({"center": True}, "center is True"),
        ({"ranking": {"penality": 3}}, "Did you mean 'penalty'"),
        ({"ranking": {"neutral": 1}}, "neutral is 1"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": -1}, "random_state is -1"),
        ({"random_state": np.random.RandomState(0)}, "whole number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        nk.Recommender(**options).fit([(1, 1)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.recommend(1, n=0), "n is 0"),
        (lambda model: model.recommend([1, None]), "position 1 is empty"),
        (lambda model: model.recommend(1, history=[1]), "not both"),
        (lambda model: model.recommend(history={1: 50}), "from 3 to 5"),
        (lambda model: model.recommend(history={1: "great"}), "'great'"),
        (lambda model: model.predict([1, 2], [1, 2, 1]), "2 users and 3 items"),
        (lambda model: model.recommend(history=pd.Series({1: 5, 2: 3})), "to_dict"),
        (lambda model: model.remove(user=[1, 2], item=[1]), "2 users and 1 item"),
        (lambda model: model.similar_users(5), "no user 5"),
        (lambda model: model.remove(user=[1, 2]), "all the data"),
        (lambda model: model.remove(user=2, item=2), "nothing to remove"),
        (lambda model: model.fit([(1, 1)]).predict(1, 1), "without ratings"),
        (lambda model: nk.Recommender().recommend(1), "not fitted"),
    ],
)
def test_bad_questions(call, message):
    with pytest.raises(ValueError, match=message):
        call(nk.Recommender().fit([(1, 1, 5), (1, 2, 3), (2, 1, 4)]))


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.filterwarnings("error")
def test_odd_shapes_give_finite_answers_that_add_up(seed, monkeypatch):
    monkeypatch.setattr("nearkin.recommend.ease.MOST_ITEMS", 20)
    rng = np.random.default_rng(seed)
    rows, users, items = (rng.choice([1, 2, 5, 40, 900]) for _ in range(3))
    values = rng.choice([[3, 3, 3], [0, 1, 1], [-2, 0.5, 9]][seed % 3], rows)
    columns = {"user": rng.integers(0, users, rows), "item": rng.integers(0, items, rows)}
    columns |= [{"rating": values}, {"rating": values}, {"count": abs(values) + 1}, {}][seed % 4]
    for method in ("auto", "user", "item", "rp3beta", "ease", "svd"):
        model = nk.Recommender(method).fit(columns)
        lists = model.recommend(model.users_[:20], n=3, why=True)
        assert np.isfinite(lists["score"].to_numpy()).all()
        assert lists.join(pl.DataFrame(columns), on=["user", "item"]).is_empty()
        for user, item, score, *_ in lists[:2].rows():
            assert model.explain(user, item)["contribution"].sum() == pytest.approx(score, abs=1e-4)
        assert model.similar_items(model.items_[0])["similarity"].is_between(0, 1).all()
        if "rating" in columns:
            ratings = model.predict(model.users_[0], model.items_)
            assert values.min() <= ratings.min() <= ratings.max() <= values.max()
