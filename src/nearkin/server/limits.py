"""The most that a request may ask, and the error that turns one away."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    body: int = 1_000_000
    """Bytes."""
    rows: int = 1_000
    """Rows, queries, pairs or items in one request."""
    explained: int = 20
    """Rows in one request to explain, each of which costs as much as hundreds of predictions."""
    k: int = 100
    """Neighbours or items in one list."""
    text: int = 10_000
    """Characters in a cell of free text."""
    string: int = 500
    """Characters in any other string. An edit distance takes time in proportion to them."""
    waiting: int = 1_000
    """Requests in progress at one endpoint."""
    upload_seconds: float = 30


class Refusal(Exception):
    """What a client is told. Its message holds nothing from the training rows."""

    def __init__(self, message: str, field: str | None = None, status: int = 422) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.field, self.status = field, status
