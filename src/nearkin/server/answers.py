"""The shapes of the answers, as OpenAPI tells them. A field with a default may be absent."""

from typing import Any

from pydantic import BaseModel, Field

Id = int | str
Label = str | bool | int | float


def _sometimes(when: str) -> Any:
    return Field(None, description=when)


class Error(BaseModel):
    error: str
    field: str | None = Field(description="The place of the mistake, such as rows[0].age.")


class Prediction(BaseModel):
    prediction: Label
    probability: float = _sometimes("Of the predicted class.")
    probabilities: dict[str, float] = _sometimes("For a classifier.")
    low: float = _sometimes("With `interval`.")
    high: float = _sometimes("With `interval`.")
    unusual: bool = Field(description="Whether the row is unlike the training rows.")


class Predictions(BaseModel):
    predictions: list[Prediction]


class Neighbor(BaseModel):
    distance: float
    weight: float
    row: int = _sometimes("If @row is shown.")
    target: Label = _sometimes("If @target is shown.")
    adjustment: float | dict[str, float] = _sometimes("If @target is shown.")
    values: dict[str, Any] = _sometimes("The columns that are shown.")
    shared_words: list[str] = _sometimes("If every text column is shown.")


class Explanation(BaseModel):
    prediction: Label
    probabilities: dict[str, float] | None
    neighbors: list[Neighbor]
    distance_shares: dict[str, float]
    remoteness: float
    unusual: list[str]
    in_common: list[dict[str, Any]] = Field(description="Among the columns that are shown.")
    combine: str
    combined: float | dict[str, float] = _sometimes("If @target is shown.")
    calibration: dict[str, float] | None = _sometimes("If @target is shown.")
    by_k: dict[str, Label] = _sometimes("If @target is shown.")


class Explanations(BaseModel):
    explanations: list[Explanation]


class Matches(BaseModel):
    rows: list[list[int]] = Field(description="For each query, nearest first. Rows count from 0.")
    distances: list[list[float]]


class Clusters(BaseModel):
    clusters: list[int]


class Item(BaseModel):
    item: Id
    title: str | None = _sometimes("If the model has titles.")


class Recommendation(Item):
    score: float
    source: str
    why: str = _sometimes("With `why`.")


class Recommendations(BaseModel):
    items: list[Recommendation]
    unknown: list[Id] = Field(description="The request's items that the model lacks, which played no part.")


class Rating(BaseModel):
    prediction: float
    source: str


class Ratings(BaseModel):
    ratings: list[Rating]


class SimilarItem(Item):
    similarity: float


class SimilarItems(BaseModel):
    items: list[SimilarItem]


class SimilarUser(BaseModel):
    user: Id
    similarity: float


class SimilarUsers(BaseModel):
    users: list[SimilarUser]


class Term(BaseModel, extra="allow"):
    """One that is shown also has its user, item, title, rating or count, and weight."""

    source: str
    contribution: float
    withheld: bool = _sometimes("Marks the sum of this source's private terms.")


class Terms(BaseModel):
    terms: list[Term]
    unknown: list[Id]
