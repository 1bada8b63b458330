"""The types of a request's fields. Each both checks a value and describes itself to OpenAPI."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Field, PlainValidator, TypeAdapter, ValidationError, WithJsonSchema
from pydantic import with_config as configured
from pydantic_core import ErrorDetails, PydanticCustomError
from typing_extensions import TypedDict

from nearkin.runtime.errors import suggestion
from nearkin.server.limits import Refusal

LONGEST_ECHO = 60
JSON_NAMES = {int: "number", float: "number", str: "string", bool: "boolean", type(None): "null"}
JSON_NAMES |= {list: "array", dict: "object"}


def scalar(*kinds: str, longest: int = 0, about: str = "") -> Any:
    """A value of one of these JSON types. A number is finite, and a string at most `longest` characters."""
    allowed = {python for python, name in JSON_NAMES.items() if name in kinds}

    def check(value: Any) -> Any:
        kind = type(value)
        if kind not in allowed:
            raise _mistake(f"Expected {' or '.join(kinds)}, but got {JSON_NAMES[kind]}.")
        if kind is str and len(value) > longest:
            raise _mistake(f"It has {len(value):,} characters, and the limit is {longest:,}.")
        if kind in (int, float) and not abs(value) <= sys.float_info.max:
            raise _mistake(f"Give a finite number{', or null for a gap' * ('null' in kinds)}.")
        return value

    described: dict[str, Any] = {"type": list(kinds) if len(kinds) > 1 else kinds[0]}
    described |= {"maxLength": longest} if "string" in kinds else {}
    described |= {"description": about} if about else {}
    return Annotated[Any, PlainValidator(check), WithJsonSchema(described)]


def bounded(kind: Any, about: str | None = None, **bounds: Any) -> Any:
    return Annotated[kind, Field(description=about, **bounds)]


def array(item: Any, most: int | None, least: int = 1, about: str | None = None) -> Any:
    return bounded(list[item], about, min_length=least, max_length=most, fail_fast=True)


def record(required: Mapping[str, Any], optional: Mapping[str, Any] | None = None) -> Any:
    """An object with these fields and no others. Columns may have any names, so it is no class."""
    fields = {**required, **{name: NotRequired[kind] for name, kind in (optional or {}).items()}}
    made = TypedDict("Record", fields)  # type: ignore[misc]
    return configured(ConfigDict(extra="forbid", strict=True))(made)


class Parser:
    """Turns a body into plain values of one type, or refuses it by the name of a bad field."""

    def __init__(self, kind: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
        schema = self._adapter.json_schema()
        self.schema = _inlined(schema, schema.pop("$defs", {}))

    def parse(self, body: bytes) -> Any:
        try:
            return self._adapter.validate_json(body.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            faults = error.errors(include_url=False, include_input=False)
        # A misspelt field is both unknown and missing, and the first says more.
        fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
        raise Refusal(self._message(fault), field_name(*fault["loc"]) or "body")

    def _message(self, fault: ErrorDetails) -> str:
        match fault["type"]:
            case "extra_forbidden":
                *parents, name = fault["loc"]
                schema = self.schema
                for step in parents:
                    schema = schema["items"] if isinstance(step, int) else schema["properties"][step]
                return f"There is no such field. {suggestion(str(name)[:LONGEST_ECHO], schema['properties'])}"
            case "missing":
                return "It is missing."
            case "too_long":
                return f"It has too many entries. The limit is {fault['ctx']['max_length']:,}."
            case "too_short":
                return f"It has too few entries. Give at least {fault['ctx']['min_length']:,}."
        return fault["msg"].rstrip(".") + "."


def field_name(*steps: str | int) -> str:
    """Such as rows[0].age."""
    parts = (f"[{step}]" if isinstance(step, int) else f".{step[:LONGEST_ECHO]}" for step in steps)
    return "".join(parts).removeprefix(".")


def _mistake(message: str) -> PydanticCustomError:
    return PydanticCustomError("value", "{message}", {"message": message})


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """`schema` without references or made-up titles. A column may itself be named "title" or "$ref"."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    plain = {key: value for key, value in schema.items() if key not in ("$ref", "title")}
    if "items" in plain:
        plain["items"] = _inlined(plain["items"], definitions)
    if "properties" in plain:
        plain["properties"] = {
            name: _inlined(part, definitions) for name, part in plain["properties"].items()
        }
    return plain
