"""The endpoints of a Classifier or Regressor."""

from itertools import islice
from typing import Any, NamedTuple

from nearkin.server import answers
from nearkin.server.endpoint import Endpoint, Request
from nearkin.server.fields import array, bounded, record
from nearkin.server.limits import Limits
from nearkin.server.privacy import ROW, TARGET
from nearkin.server.rows import schema_form
from nearkin.server.warming import warm

# Only what is listed gets out, so that a new part of an explanation starts as private.
PUBLIC = ("prediction", "probabilities", "distance_shares", "remoteness", "combine")
WITH_TARGETS = ("combined", "calibration", "by_k")  # These give away the nearest or the extreme targets.
PUBLIC_REASONS = (
    "all of its cells are empty",
    "most of its cells are empty",
    "even its nearest neighbour is far away",
)


class Query(NamedTuple):
    cells: Any
    coverage: float | None = None


class Predicting:
    def __init__(self, model: Any, shown: frozenset[str], limits: Limits) -> None:
        self.model, self.shown, self.limits = model, shown, limits
        self.form = schema_form(model.schema_, limits)
        self.labels = [] if model.numeric else model.classes_.tolist()
        self.columns = [column.name for column in model.columns_]
        self.shows_words = all(column.name in shown for column in model.columns_ if column.kind == "text")

    def endpoints(self) -> list[Endpoint]:
        coverage = bounded(float, "Add low and high, which hold the truth this often.", gt=0, lt=1)
        options = {"interval": coverage} if self.model.numeric else {}
        return [
            Endpoint(
                "predict",
                "Predict each row's target",
                record({"rows": array(self.form.row, self.limits.rows)}, options),
                answers.Predictions,
                "rows",
                lambda query: {"predictions": self._predictions(query)},
                self._read,
                self._predict_together,
            ),
            Endpoint(
                "explain",
                "Say why each row gets its prediction",
                record({"rows": array(self.form.row, self.limits.explained)}),
                answers.Explanations,
                "rows",
                self._explain,
                self._read,
            ),
        ]

    def warm(self) -> None:
        cells = self.model.cells_
        coverage = 0.5 if self.model.numeric and len(cells) > 1 else None
        self._explain(Query(cells.take([0])))
        warm(lambda some: self._predictions(Query(some, coverage)), cells.take, len(cells))
        self._explain(Query(cells.take([0])))
        self.form.read([self.form.example], "rows")

    def _read(self, request: Request) -> Query:
        return Query(self.form.read(request["rows"], "rows"), request.get("interval"))

    def _predict_together(self, queries: list[Query]) -> list[dict[str, Any]]:
        answered = {}
        for coverage in {query.coverage for query in queries}:
            parts = [query.cells for query in queries if query.coverage == coverage]
            answered[coverage] = iter(self._predictions(Query(parts[0].concatenate(parts), coverage)))
        return [{"predictions": list(islice(answered[coverage], len(cells)))} for cells, coverage in queries]

    def _predictions(self, query: Query) -> list[dict[str, Any]]:
        columns = {name: values.tolist() for name, values in self.model.predict_details(*query).items()}
        if not self.model.numeric:
            columns["probabilities"] = [
                dict(zip(self.labels, row, strict=True)) for row in columns["probabilities"]
            ]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _explain(self, query: Query) -> dict[str, Any]:
        return {"explanations": list(map(self._disclosed, self.model.explain(query.cells)))}

    def _disclosed(self, explanation: Any) -> dict[str, Any]:
        parts = PUBLIC + WITH_TARGETS * (TARGET in self.shown)
        return {part: getattr(explanation, part) for part in parts} | {
            "unusual": list(map(self._reason, explanation.unusual)),
            "in_common": [
                {part: getattr(trait, part) for part in ("column", "level", "value", "overall")}
                for trait in explanation.in_common
                if trait.column in self.shown
            ],
            "neighbors": list(map(self._neighbor, explanation.neighbors)),
        }

    def _neighbor(self, neighbor: Any) -> dict[str, Any]:
        parts = ["distance", "weight", *["row"] * (ROW in self.shown)]
        parts += ["target", "adjustment"] * (TARGET in self.shown)
        parts += ["shared_words"] * (self.shows_words and neighbor.shared_words is not None)
        values = {name: value for name, value in neighbor.values.items() if name in self.shown}
        return {part: getattr(neighbor, part) for part in parts} | ({"values": values} if values else {})

    def _reason(self, reason: str) -> str:
        """The library's reason can quote a column's range, whose ends are somebody's cells."""
        if reason in PUBLIC_REASONS:
            return reason
        named = [name for name in self.columns if reason.startswith(f"{name} ")]
        if len(named) == 1 and named[0] in self.shown:
            return reason
        return f"{max(named, key=len, default='a cell')} is unlike the training values"
