"""One thing that a model can be asked, apart from how the question arrives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from nearkin.runtime.errors import InputError
from nearkin.server.fields import Parser
from nearkin.server.limits import Refusal

Request = dict[str, Any]


@dataclass(eq=False)
class Endpoint:
    action: str
    summary: str
    request: Any
    """The type of the body."""
    response: type[BaseModel]
    """Describes the answer to OpenAPI."""
    subject: str
    """The field to blame when the library refuses the input."""
    answer: Callable[[Any], dict[str, Any]]
    read: Callable[[Request], Any] = lambda request: request
    """From a checked request to what `answer` takes."""
    answer_together: Callable[[list[Any]], list[dict[str, Any]]] | None = None
    """As `answer` for each, where one call for all costs less."""

    @cached_property
    def parser(self) -> Parser:
        return Parser(self.request)

    def respond(self, bodies: list[bytes]) -> list[bytes | Exception]:
        """The JSON for each body, or what went wrong with that one."""
        outcomes = [self._tried(lambda body: self.read(self.parser.parse(body)), body) for body in bodies]
        sound = [i for i, outcome in enumerate(outcomes) if not isinstance(outcome, Exception)]
        queries, answers = [outcomes[i] for i in sound], None
        if self.answer_together and len(queries) > 1:
            answers = self._tried(self.answer_together, queries)
        if not isinstance(answers, list):  # After a failure too, so that only its cause fails.
            answers = [self._tried(self.answer, query) for query in queries]
        for i, answer in zip(sound, answers, strict=True):
            outcomes[i] = answer if isinstance(answer, Exception) else to_json(answer, inf_nan_mode="null")
        return outcomes

    def _tried(self, step: Callable[[Any], Any], given: Any) -> Any:
        try:
            return step(given)
        except InputError as error:
            return Refusal(str(error), self.subject)
        except Exception as error:
            return error
