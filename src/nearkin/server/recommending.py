"""The endpoints of a Recommender. Items are its answers, and so public. Who has which item is not."""

import math
from copy import copy
from typing import Annotated, Any, Literal

from pydantic import PlainValidator, TypeAdapter, WithJsonSchema

from nearkin.recommend import Recommender
from nearkin.recommend.names import id_text
from nearkin.runtime.errors import InputError
from nearkin.server import answers
from nearkin.server.endpoint import Endpoint, Request
from nearkin.server.fields import array, bounded, field_name, record, scalar
from nearkin.server.limits import Limits, Refusal
from nearkin.server.privacy import HISTORY, USERS

USUAL_N = 10


class Recommending:
    def __init__(self, model: Recommender, shown: frozenset[str], limits: Limits) -> None:
        self.model, self.shown, self.limits = copy(model), shown, limits
        self.model.frames_ = "polars"
        settings = model.settings()
        self.has_ratings, self.by_users = (
            bool(settings["predicting"]),
            settings["ranking"]["method"] == "user",
        )
        self.usual_n = min(USUAL_N, limits.k)

    def endpoints(self) -> list[Endpoint]:
        limits = self.limits
        user = scalar("string", "number", longest=limits.string, about="A user's id.")
        item = scalar("string", "number", longest=limits.string, about="An item's id or title.")
        n = {"n": bounded(int, f"How many; {self.usual_n} by default.", ge=1, le=limits.k)}
        asker = {"user": user, "history": _history_type(item, limits)}
        filters = dict.fromkeys(("among", "exclude"), array(item, limits.rows, 0))
        offered = [
            Endpoint(
                "recommend",
                "The best unseen items for a user, or for a visitor's history",
                record({}, asker | n | filters | {"why": bounded(bool, "Add the main reasons in words.")}),
                answers.Recommendations,
                "history",
                self._recommend,
            ),
            Endpoint(
                "explain",
                "The terms that add up to an item's score or predicted rating",
                record({"item": item}, asker | {"of": Literal["score", "rating"]}),
                answers.Terms,
                "history",
                self._explain,
            ),
            Endpoint(
                "similar-items",
                "The items most like one",
                record({"item": item}, n),
                answers.SimilarItems,
                "item",
                self._similar_items,
            ),
        ]
        if self.has_ratings:
            pairs = record({"pairs": array(record({"user": user, "item": item}), limits.rows)})
            offered.append(
                Endpoint("ratings", "Predict ratings", pairs, answers.Ratings, "pairs", self._rate)
            )
        if USERS in self.shown:
            request, summary = record({"user": user}, n), "The users most like one"
            offered.append(
                Endpoint("similar-users", summary, request, answers.SimilarUsers, "user", self._similar_users)
            )
        return offered

    def warm(self) -> None:
        user, item = self.model.users_[:1].tolist()[0], self.model.items_[:1].tolist()[0]
        self._is_known("no such title, so that the titles get indexed", "item")
        for asker in ({"user": user}, {"history": [item]}):
            self.model.recommend(asker.get("user"), history=asker.get("history"), why=True)
            self.model.recommend(asker.get("user"), history=asker.get("history"), exclude=[item])
            self._recommend(asker)
            self._explain(asker | {"item": item})
        self._similar_items({"item": item})
        if self.has_ratings:
            self._rate({"pairs": [{"user": user, "item": item}]})
            self._explain({"user": user, "item": item, "of": "rating"})
        if USERS in self.shown:
            self._similar_users({"user": user})

    def _recommend(self, request: Request) -> dict[str, Any]:
        unknown: list[Any] = []
        user, history = self._asker(request, unknown)
        for field in ("why", "among", "exclude"):  # An item that a filter allows and the list lacks was seen.
            if user is not None and request.get(field):
                self._require(HISTORY, field, "the user's history")
        if request.get("why") and self.by_users:
            self._require(USERS, "why", "other users")
        filters = {key: self._known(request, key, unknown) for key in ("among", "exclude") if key in request}
        n, why = request.get("n", self.usual_n), request.get("why", False)
        items = self.model.recommend(user, n, history=history, why=why, **filters)
        return {"items": items.drop("user").to_dicts(), "unknown": unknown}

    def _explain(self, request: Request) -> dict[str, Any]:
        unknown: list[Any] = []
        (user, history), of = self._asker(request, unknown), request.get("of", "score")
        if of == "rating" and (user is None or not self.has_ratings):
            raise Refusal("Only a user's rating can be explained, by a model fitted on ratings.", "of")
        terms, withheld = [], dict[str, list[float]]()
        for term in self.model.explain(user, self._item(request), history=history, of=of).to_dicts():
            needs = USERS if term["source"] == "user" else None if term["user"] is None else HISTORY
            if needs is None or needs in self.shown:
                terms.append(term)
            else:  # Summed, since a term over its weight would be a rating.
                withheld.setdefault(term["source"], []).append(term["contribution"])
        for source, parts in withheld.items():
            terms.append({"source": source, "contribution": math.fsum(parts), "withheld": True})
        return {"terms": terms, "unknown": unknown}

    def _rate(self, request: Request) -> dict[str, Any]:
        users, items = ([pair[side] for pair in request["pairs"]] for side in ("user", "item"))
        for i, item in enumerate(items):
            self._is_known(item, "pairs", i, "item")
        return {"ratings": self.model.predict(users, items, details=True).to_dicts()}

    def _similar_items(self, request: Request) -> dict[str, Any]:
        return {
            "items": self.model.similar_items(self._item(request), request.get("n", self.usual_n)).to_dicts()
        }

    def _similar_users(self, request: Request) -> dict[str, Any]:
        return {"users": self.model.similar_users(request["user"], request.get("n", self.usual_n)).to_dicts()}

    def _asker(self, request: Request, unknown: list[Any]) -> tuple[Any, Any]:
        """The user and the history, of which one is None."""
        if ("user" in request) == ("history" in request):
            raise Refusal("Give either a user or a visitor's history.", "user")
        if "user" in request:
            if not id_text(request["user"]):
                raise Refusal("It is empty. Give an id.", "user")
            return request["user"], None
        given, known = request["history"], self._known(request, "history", unknown)
        return None, {item: given[item] for item in known} if isinstance(given, dict) else known

    def _known(self, request: Request, field: str, unknown: list[Any]) -> list[Any]:
        """The field's items that the model has. The others join `unknown`."""
        known: list[Any] = []
        for i, item in enumerate(request[field]):
            place = item if isinstance(request[field], dict) else i
            (known if self._is_known(item, field, place) else unknown).append(item)
        return known

    def _item(self, request: Request) -> Any:
        if not self._is_known(request["item"], "item"):
            raise Refusal("There is no such item. Give an id or a whole title from the data.", "item")
        return request["item"]

    def _is_known(self, item: Any, *place: str | int) -> bool:
        try:
            return self.model.has_item(item)
        except InputError:
            raise Refusal("Several items have this title. Give an id.", field_name(*place)) from None

    def _require(self, permission: str, field: str, secret: str) -> None:
        if permission not in self.shown:
            message = f"It would reveal {secret}. Leave it out, or start the server with --show {permission}."
            raise Refusal(message, field, 403)


def _history_type(item: Any, limits: Limits) -> Any:
    """An array or an object. As a plain union, each mistake would be reported once for either."""
    liked: TypeAdapter[Any] = TypeAdapter(array(item, limits.rows, 0))
    rating = scalar("number", "null")
    rated: TypeAdapter[Any] = TypeAdapter(bounded(dict[item, rating], max_length=limits.rows))  # type: ignore[valid-type]
    about = "A visitor's liked items, or their ratings or counts by item."
    return Annotated[
        Any,
        PlainValidator(lambda given: (rated if isinstance(given, dict) else liked).validate_python(given)),
        WithJsonSchema({"anyOf": [liked.json_schema(), rated.json_schema()], "description": about}),
    ]
