"""What all three clusterers do: read raw input, describe, draw, save and fit into scikit-learn."""

import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin as nk

KINDS = [nk.KMeans, nk.KMedoids, nk.Hierarchy]
IS_OLD = np.arange(90) % 3 == 0


def customers():
    rng = np.random.default_rng(0)
    age = np.where(IS_OLD, 70, 30) + rng.integers(-3, 4, 90)
    return pl.DataFrame(
        {
            "customer_id": [f"c{i}" for i in range(90)],
            "age": age,
            "age_in_months": age * 12 + rng.integers(0, 12, 90),
            "plan": np.where(IS_OLD, "paper", rng.choice(["web", "app"], 90)),
            "joined": [date(2020, 1, 1) + timedelta(int(day)) for day in rng.integers(0, 900, 90)],
            "spend": [None if i == 4 else value for i, value in enumerate(rng.normal(500, 50, 90).tolist())],
        }
    )


@pytest.mark.parametrize("kind", KINDS)
def test_describes_a_raw_table_in_its_own_units(kind):
    table = customers()
    model = kind(n_clusters=2).fit(table)
    assert adjusted_rand_score(model.labels_, IS_OLD) == 1
    old = model.describe()[model.labels_[0]]
    assert old.size == 30 and old.members.tolist() == table.filter(IS_OLD)["customer_id"].to_list()
    assert old.typical in old.members
    (trait,) = old.traits  # Three columns say one thing.
    assert (trait.column, trait.level, trait.value) == ("plan", "paper", 1)
    assert trait.overall == pytest.approx(1 / 3) and set(trait.alike) == {"age", "age_in_months"}
    assert "plan is paper: 100% against 33% overall" in str(model.describe())


def test_traits_of_numbers_dates_and_gaps():
    table = pl.DataFrame(
        {
            "price": [1000.0, 1200, 5000, 5200, 3000, 3000],
            "sold": [date(2020, 1, 1)] * 4 + [date(2023, 1, 1), date(2023, 1, 3)],
            "area": [None, None, 50, 50, 50, 50],
        }
    )
    text = str(nk.KMeans(3).fit(table).describe())
    assert "price is high: 5,100 against 3,067 overall" in text
    assert "sold is late: 2023-01-02 against 2021-01-01 overall" in text
    assert "area is missing: 100% against 33% overall" in text


@pytest.mark.parametrize("kind", KINDS)
def test_the_typical_member_is_in_the_middle(kind):
    model = kind(n_clusters=2, scale=None).fit(np.array([0.0, 1, 2, 100, 101, 103, 104, 102])[:, None])
    assert sorted(cluster.typical for cluster in model.describe()) == [1, 7]


def test_centres_of_a_mixed_table():
    table = customers()
    model = nk.KMeans(2).fit(table)
    centre = model.cluster_centers_.row(model.labels_[0], named=True)
    assert centre["plan"] == "paper" and "customer_id" not in centre
    assert centre["age"] == pytest.approx(table.filter(IS_OLD)["age"].mean())


@pytest.mark.parametrize("kind", KINDS)
def test_pandas_in_pandas_out(kind):
    frame = pd.DataFrame({"x": [0.0, 1, 50, 51]}, index=list("abcd"))
    model = kind(n_clusters=2)
    labels = model.fit_predict(frame)
    assert labels.name == "cluster" and labels["a"] == labels["b"] != labels["c"]
    assert model.describe()[labels["a"]].members.tolist() == ["a", "b"]
    assert model.predict(frame).equals(labels)


def cases():
    X = np.random.default_rng(1).normal(size=(40, 4))
    yield nk.KMeans(), customers()
    yield nk.KMeans(3, scale=None), X
    yield nk.KMeans(init=X[:3], metric="correlation"), X
    yield nk.KMeans(3, feature_weights={"age": 3, "spend": 0}, scale="quantile"), customers()
    yield nk.KMedoids(3, metric="gower"), customers()
    yield nk.KMedoids(3, metric="hamming"), customers().select("plan", "age")
    yield nk.KMedoids(2, metric="haversine"), X[:, :2] * 20
    yield nk.KMedoids(2, metric="jaccard"), [{1, 2}, {1, 2, 3}, {7, 8}, {8, 9}, {7}]
    yield nk.KMedoids(2, metric="cosine"), csr_array(X)
    yield nk.Hierarchy(height=9), customers()
    yield nk.Hierarchy("divisive", metric="damerau"), ["from", "form", "farm", "stick", "stock", "stack"]
    yield nk.Hierarchy("complete", metric="precomputed"), nk.pairwise(X)
    yield nk.Hierarchy("average", metric="minkowski", p=3), X


@pytest.mark.parametrize(("model", "data"), list(cases()), ids=lambda value: getattr(value, "metric", ""))
def test_a_saved_model_answers_as_before(model, data, tmp_path):
    model.fit(data).save(tmp_path / "model.kin")
    for copy in (nk.load(tmp_path / "model.kin"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(data), model.labels_)
        assert str(copy.describe()) == str(model.describe())
        assert copy.plot().axes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [[[1.0, 2]], [[1.0, 2]] * 5, [[1.0, 2], [3, 4]]])
def test_hardly_any_rows(kind, rows, tmp_path):
    model = kind().fit(rows)
    assert model.labels_.tolist() == [0] * len(rows)
    model.report(tmp_path / "report.html")
    assert "too few distinct rows" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_later_edits_do_not_reach_the_model(kind):
    X = np.random.default_rng(2).normal(size=(30, 2))
    model = kind(n_clusters=3, scale=None).fit(X)
    before = str(model.describe())
    X[:] = 0
    assert str(model.describe()) == before


@pytest.mark.parametrize("kind", [nk.KMeans, nk.Hierarchy])
def test_users_text_stays_text(kind, tmp_path):
    nasty = r"<script>$\oops{$"
    table = customers().rename({"age": nasty}).with_columns(pl.col("customer_id") + nasty)
    kind().fit(table).report(tmp_path / "report.html", nasty)
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "://" not in page
    assert page.count("data:image/png") >= 2


def test_a_huge_dendrogram_has_few_labels_that_cover_every_row():
    tree = nk.Hierarchy(n_clusters=6, scale=None).fit(np.random.default_rng(3).normal(size=(20_000, 2)))
    labels = [label.get_text() for label in tree.plot().axes[0].get_yticklabels()]
    assert len(labels) == 50 and sum(int(text.split()[0].replace(",", "")) for text in labels) == 20_000


def test_the_heat_map_puts_rows_in_the_trees_order():
    X = np.random.default_rng(4).normal(size=(12, 1))
    tree = nk.Hierarchy(n_clusters=2).fit(X)
    shown = tree.heatmap().axes[0].images[0].get_array()
    np.testing.assert_allclose(shown, ((X - X.mean()) / X.std())[tree.tree_.leaves])


@parametrize_with_checks(
    [nk.KMeans(2), nk.KMedoids(2), nk.Hierarchy(n_clusters=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "scales ignore weights"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def reviews():
    rng = np.random.default_rng(0)
    topics = ["late parcel lost courier slow", "tasty soup fresh bread warm"]
    texts = [" ".join(["it was the", *rng.choice(topics[old].split(), 6)]) for old in IS_OLD.tolist()]
    return pl.DataFrame({"review": texts, "stars": 3})


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "jaccard"])
@pytest.mark.parametrize("model", [nk.KMedoids(2), nk.Hierarchy("average", n_clusters=2)])
def test_free_text_is_clustered_by_its_words(model, metric, tmp_path):
    table = reviews().select("review")
    model.set_params(metric=metric).fit(table).save(tmp_path / "model.kin")
    model = nk.load(tmp_path / "model.kin")
    assert adjusted_rand_score(model.labels_, IS_OLD) == 1
    assert model.predict(pl.DataFrame({"review": ["Fresh soup!"]}))[0] == model.labels_[0]
    trait = model.describe()[model.labels_[0]].traits[0]
    assert trait.level in ("tasty", "soup", "fresh", "bread", "warm")
    assert trait.overall == pytest.approx(table["review"].str.contains(trait.level).mean())
    model.report(tmp_path / "report.html")


def test_words_count_beside_other_columns_unless_means_are_taken(caplog):
    table = reviews().with_columns(stars=np.arange(90) % 2)
    model = nk.KMedoids(2, feature_weights={"review": 20}).fit(table)
    assert adjusted_rand_score(model.labels_, IS_OLD) == 1
    assert adjusted_rand_score(nk.KMeans(2).fit(table).labels_, table["stars"]) == 1
    assert "'review' is free text" in caplog.text
    with pytest.raises(ValueError, match=r"free text.*medoids"):
        nk.KMeans(2).fit(table.select("review"))


def test_hamming_obeys_feature_weights():
    table = pl.DataFrame({"a": list("xxyy"), "b": list("pqpq")})
    tree = nk.Hierarchy("single", metric="hamming", feature_weights={"a": 5}, n_clusters=2).fit(table)
    assert tree.linkage_matrix_[:, 2].tolist() == [1, 1, 5]


def test_jaccard_takes_categories_as_elements():
    table = pl.DataFrame({"a": list("xxy"), "b": list("pqr")})
    tree = nk.Hierarchy("single", metric="jaccard", n_clusters=2).fit(table)
    assert tree.linkage_matrix_[:, 2] == pytest.approx([2 / 3, 1])


def test_strings_may_be_one_column_of_a_table():
    table = pl.DataFrame({"id": ["a1", "a2", "a3", "a4"], "town": ["Leeds", "Leads", "York", "Yorke"]})
    model = nk.KMedoids(2, metric="edit", ids="id").fit(table)
    assert model.describe()[model.labels_[0]].members.tolist() == ["a1", "a2"] and model.inertia_ == 2


def test_a_yes_or_no_column_is_not_taken_for_names():
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(90, 60))).with_columns(old=IS_OLD)
    assert nk.KMeans(2).fit(table).columns_.to_dicts()[-1]["kind"] == "boolean"


@pytest.mark.parametrize("metric", ["precomputed", "gower"])
def test_a_scale_that_cannot_apply_is_refused(metric):
    with pytest.raises(ValueError, match="scale is 'minmax'"):
        nk.KMedoids(2, metric=metric, scale="minmax").fit(1 - np.eye(4))


def read_only(state):
    if isinstance(state, np.ndarray):
        state = state.copy()
        state.flags.writeable = False
    if isinstance(state, dict):
        return {name: read_only(part) for name, part in state.items()}
    return list(map(read_only, state)) if isinstance(state, list) else state


@pytest.mark.parametrize("case", [0, 1, 9, 11])
def test_a_model_works_on_arrays_that_it_cannot_write(case):
    model, data = list(cases())[case]
    copy = type(model).from_state(read_only(model.fit(data).to_state()))
    assert_array_equal(copy.predict(data), model.labels_)
    assert str(copy.describe()) == str(model.describe())
    assert copy.plot().axes
