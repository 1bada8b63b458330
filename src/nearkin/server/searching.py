"""The endpoints of an Index and of a clustering."""

from contextlib import suppress
from typing import Any

from nearkin.metrics import Role
from nearkin.runtime.errors import InputError
from nearkin.search import Index
from nearkin.server import answers
from nearkin.server.endpoint import Endpoint, Request
from nearkin.server.fields import array, bounded, record
from nearkin.server.limits import Limits, Refusal
from nearkin.server.rows import metric_form, schema_form, vectors
from nearkin.server.warming import warm

USUAL_K = 10
WARMING_ROWS = 4096


class Searching:
    def __init__(self, index: Index, limits: Limits) -> None:
        self.index, self.limits, self.form = index, limits, metric_form(index.metric, limits)
        self.size = len(index)
        self.usual_k = min(USUAL_K, limits.k, max(self.size, 1))

    def endpoints(self) -> list[Endpoint]:
        options = {
            "k": bounded(
                int, f"How many rows for each query; {self.usual_k} by default.", ge=1, le=self.limits.k
            ),
            "radius": bounded(float, "Only rows this near, so perhaps fewer.", ge=0, allow_inf_nan=False),
        }
        request = record({"queries": array(self.form.row, self.limits.rows)}, options)
        return [
            Endpoint("search", "Find the nearest rows", request, answers.Matches, "queries", self._search)
        ]

    def warm(self) -> None:
        if not self.size:
            return
        self.index.metric.prepare(self.form.read([self.form.example], "queries"), Role("queries", False))
        points = self.index.sample(WARMING_ROWS)
        warm(lambda some: self.index.search(some, self.usual_k), points.take, points.n_rows)
        for k in (1, min(self.limits.k, self.size), self.usual_k):
            self.index.within(points.take(slice(1)), 0, k=k)
            self.index.search(points.take(slice(1)), k)

    def _search(self, request: Request) -> dict[str, Any]:
        queries, k = self.form.read(request["queries"], "queries"), request.get("k", self.usual_k)
        if "radius" in request:
            matches = list(self.index.within(queries, request["radius"], k=k))
            return {
                part: [getattr(each, part).tolist() for each in matches] for part in ("rows", "distances")
            }
        if k > self.size:
            raise Refusal(f"The index holds only {self.size:,} rows. Ask for no more.", "k")
        found = self.index.search(queries, k)
        return {"rows": found.rows.tolist(), "distances": found.distances.tolist()}


class Assigning:
    def __init__(self, model: Any, limits: Limits) -> None:
        self.model, self.limits = model, limits
        if hasattr(model, "schema_"):
            self.form = schema_form(model.schema_, limits)
        elif model.metric == "precomputed":
            self.form = vectors(model.n_samples_fit_)
        else:
            self.form = metric_form(model.subjects_.distances.metric, limits)

    def endpoints(self) -> list[Endpoint]:
        request = record({"rows": array(self.form.row, self.limits.rows)})
        return [
            Endpoint("assign", "Find each row's cluster", request, answers.Clusters, "rows", self._assign)
        ]

    def warm(self) -> None:
        with suppress(InputError):  # A metric may refuse the made-up row, as correlation does a flat one.
            for count in (self.limits.rows, 16, 1):
                self._assign({"rows": [self.form.example] * count})

    def _assign(self, request: Request) -> dict[str, Any]:
        return {"clusters": self.model.predict(self.form.read(request["rows"], "rows")).tolist()}
