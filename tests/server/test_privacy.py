"""Nothing of the training rows gets out, but for what the operator lists."""

import json
import re

import pytest

import nearkin as nk
from nearkin.server.app import create_app

PRIVATE = re.compile(r"secret|(?<![\d.])765,?4")
NOTES = ["secretly cross about the bill", "secretly glad of the speed", "cross about the speed", "glad"]


@pytest.fixture(scope="module")
def client(start, classifier, regressor, recommenders):
    return start({"churn": classifier, "fee": regressor, **recommenders})


def test_the_documents_hold_no_cell(client):
    for path in ("/", "/openapi.json"):
        assert not PRIVATE.search(client.get(path).text)


def test_an_explanation_holds_no_cell_or_row(client, ask, classifier, rows):
    asked = [*rows, rows[0] | {"plan": "SECRET GOLD", "age": 60}]
    assert PRIVATE.search(classifier.explain(asked)[0].unusual[0])  # The library quotes the salaries' range.

    for found in ask(client, "churn/explain", rows=asked)["explanations"]:
        assert not PRIVATE.search(json.dumps(found))
        assert {part for each in found["neighbors"] for part in each} == {"distance", "weight"}


def test_a_regressor_gives_no_target_but_its_prediction(client, ask, rows):
    (found,) = ask(client, "fee/explain", rows=rows[:1])["explanations"]
    del found["prediction"]
    assert not PRIVATE.search(json.dumps(found))
    assert found["unusual"][0] == "salary is unlike the training values"


def test_an_error_holds_no_range(client, ask, classifier, rows):
    asked = [rows[0] | {"salary": "12k"}]
    with pytest.raises(ValueError, match=PRIVATE):
        classifier.predict(asked)

    refusal = ask(client, "churn/predict", 422, rows=asked)

    assert refusal["field"] == "rows[0].salary"
    assert not PRIVATE.search(refusal["error"])


def test_only_the_listed_is_shown(start, ask, classifier, regressor, rows):
    client = start({"churn": classifier, "fee": regressor}, show=["churn:age, @target"])
    asked = [rows[0] | {"age": 69}]

    (found,), (other,) = (
        ask(client, f"{name}/explain", rows=asked)["explanations"] for name in ("churn", "fee")
    )

    assert found["neighbors"][0].keys() == {"distance", "weight", "target", "adjustment", "values"}
    assert found["neighbors"][0]["values"].keys() == {"age"}
    assert [trait["column"] for trait in found["in_common"]] == ["age"]
    assert not PRIVATE.search(json.dumps(found))
    assert other["neighbors"][0].keys() == {"distance", "weight"}


@pytest.mark.parametrize(("show", "shown"), [([], False), (["column_1"], True)])
def test_shared_words_go_with_their_column(start, ask, show, shown):
    model = nk.Classifier(2, metric="cosine", weights="uniform").fit(NOTES, list("abab"))
    found = ask(start({"notes": model}, show=show), "notes/explain", rows=["secretly cross"])
    assert ("secretly" in json.dumps(found)) == shown


@pytest.mark.parametrize(
    ("show", "message"),
    [("agee", "Did you mean 'age'"), ("age", "as in churn:age"), ("churn:@users", "no '@users' to show")],
)
def test_a_doubtful_entry_shows_nothing(classifier, regressor, show, message):
    with pytest.raises(ValueError, match=message):
        create_app({"churn": classifier, "fee": regressor}, show=[show])


@pytest.mark.parametrize("method", ["item", "user"])
@pytest.mark.parametrize("of", ["score", "rating"])
def test_terms_name_no_user_and_none_of_their_items(client, ask, recommenders, method, of):
    item = recommenders[method].recommend("secret1")["item"][0]

    terms = ask(client, f"{method}/explain", user="secret1", item=item, of=of)["terms"]

    assert not PRIVATE.search(json.dumps(terms))
    assert {term.get("item") for term in terms} <= {None, item}
    assert {term.get("rating") for term in terms} == {None}
    whole = recommenders[method].explain("secret1", item, of=of)["contribution"].sum()
    assert sum(term["contribution"] for term in terms) == pytest.approx(whole)


def test_a_visitor_sees_their_own_history_but_no_other_user(client, ask):
    history = {"101": 5, "103": 5}
    (best,) = ask(client, "item/recommend", history=history, n=1, why=True)["items"]

    assert best["why"].startswith("because you liked Film")
    terms = ask(client, "item/explain", history=history, item=best["item"])["terms"]
    assert terms and {term["item"] for term in terms} <= {101, 103}
    assert not PRIVATE.search(json.dumps(ask(client, "user/explain", history=history, item=best["item"])))
    assert "--show @users" in ask(client, "user/recommend", 403, history=history, why=True)["error"]


@pytest.mark.parametrize("option", [{"why": True}, {"among": [101]}, {"exclude": [101]}])
def test_a_history_cannot_be_asked_about(client, ask, option):
    assert ask(client, "item/recommend", 403, user="secret1", **option)["field"] == next(iter(option))


def test_nothing_is_suggested(client, ask):
    ask(client, "item/similar-users", 404, user="secret")
    assert "Film" not in ask(client, "item/similar-items", 422, item="Flim 1")["error"]
    assert not PRIVATE.search(json.dumps(ask(client, "user/recommend", user="secrte1")))


def test_a_failure_is_told_only_to_the_operator(start, ask, rows, classifier, monkeypatch, caplog):
    client = start({"churn": classifier})
    monkeypatch.setattr(nk.Classifier, "predict_details", lambda *_: {}["secret"])

    assert not PRIVATE.search(ask(client, "churn/predict", 500, rows=rows)["error"])
    assert "secret" in caplog.text
