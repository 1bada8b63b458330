import numpy as np
import polars as pl
import pytest
import scipy.stats

import nearkin as nk
from tests.recommend import formulas


@pytest.fixture(scope="module")
def timed():
    """The last six users, and the last item, arrive after the cut."""
    frame = formulas.as_frame(formulas.random_grid(0, 80, 40, whole=True))
    times = np.random.default_rng(0).random(len(frame))
    return frame.with_columns(time=pl.Series(times) + ((pl.col("user") >= 74) | (pl.col("item") == 39)))


def test_scores_equal_those_worked_out_by_hand(timed):
    model = nk.Recommender()
    result = nk.evaluate(model, timed, n=5)
    assert not hasattr(model, "users_")
    count = round(0.2 * len(timed))
    train, test = timed.sort("time")[:-count], timed.sort("time")[-count:]
    model.fit(train)
    assert (result.split, result.training_rows, result.new_users.users) == ("time", len(train), 6)
    for group, rows in (
        (result.known_users, test.filter(pl.col("user") < 74)),
        (result.new_users, test.filter(pl.col("user") >= 74)),
    ):
        errors = model.predict(rows["user"], rows["item"]) - rows["rating"].to_numpy()
        ndcg, recall, offered = [], [], set()
        for (user,), liked in rows.filter(pl.col("rating") >= train["rating"].median()).group_by("user"):
            items = model.recommend(user, 5)["item"].to_list()
            hits = [rank for rank, item in enumerate(items) if item in liked["item"]]
            ndcg.append(
                sum(1 / np.log2(r + 2) for r in hits)
                / sum(1 / np.log2(r + 2) for r in range(min(5, len(liked))))
            )
            recall.append(len(hits) / len(liked))
            offered.update(items)
        expected = {
            "rmse": np.sqrt(np.mean(errors**2)),
            "mae": np.abs(errors).mean(),
            "ndcg": np.mean(ndcg),
            "recall": np.mean(recall),
            "coverage": len(offered) / 39,
        }
        assert group.margins["ndcg"] == pytest.approx(
            scipy.stats.t.ppf(0.975, len(ndcg) - 1) * scipy.stats.sem(ndcg)
        )
        assert group.rows == len(rows)
        assert group.scores["model"] == pytest.approx(expected)
    assert "6 new users" in repr(result)


def test_noise_is_not_predicted():
    rng = np.random.default_rng(0)
    grid = np.where(rng.random((300, 100)) < 0.2, rng.integers(1, 6, (300, 100)), np.nan)
    frame = formulas.as_frame(grid)
    scores = nk.evaluate(nk.Recommender(), pl.concat([frame, frame])).scores  # Repeats must not leak.
    assert scores["model"]["rmse"] == pytest.approx(scores["bias"]["rmse"], rel=0.02)
    assert scores["model"]["ndcg"] < scores["popularity"]["ndcg"] + 0.03


def test_a_random_split_without_ratings(timed):
    result = nk.evaluate(nk.Recommender("item"), timed, time=False, rating=False, holdout=0.3)
    assert (result.split, result.known_users.rows) == ("random", round(0.3 * len(timed)))
    assert list(result.scores) == ["model", "popularity"]
    with pytest.raises(ValueError, match="holdout is 20"):
        nk.evaluate(nk.Recommender(), timed, holdout=20)
