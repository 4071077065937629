"""What a tool takes and returns: from its type hints, or from a JSON Schema."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Context, Decimal, localcontext
from functools import cached_property, partial
from itertools import islice
from typing import Annotated, Any, NotRequired, Protocol, get_args, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from ledger._content.values import NotStorableError, Snapshot, snapshot, unconverted
from ledger._domain.text import describe
from ledger._errors import ConfigurationError
from ledger._tools.context import ToolContext


class BreachError(ValueError):
    """A value does not meet the contract. The message says where."""


class Contract(Protocol):
    @property
    def schema(self) -> dict[str, Any]: ...

    def check(self, value: Any, frozen: Snapshot) -> Any:
        """The value as the contract understands it. `frozen` is the same value as JSON."""


class AnyInput:
    """For a tool whose input is for someone else to check."""

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "object"}

    def check(self, value: Any, frozen: Snapshot) -> Any:
        return value


class Signature:
    """A function's parameters, less the one that receives the `ToolContext`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            self.parameters = dict(inspect.signature(function).parameters)
        except (TypeError, ValueError) as error:
            raise ConfigurationError(f"its signature cannot be read: {error}") from None
        self.hints = _hints(function)
        self.context: str | None = None
        self.open = False
        """It takes **kwargs."""
        for name, parameter in list(self.parameters.items()):
            hint = self.hints.get(name)
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise ConfigurationError(f"its parameter {name!r} cannot be passed by name")
            if parameter.kind is parameter.VAR_KEYWORD:
                self.open = True
            elif hint is ToolContext or ToolContext in get_args(hint):
                self.context = name
            else:
                continue
            del self.parameters[name]


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    while isinstance(function, partial):
        function = function.func
    if not inspect.isroutine(function):
        function = type(function).__call__
    try:
        return get_type_hints(function, include_extras=True)
    except NameError:
        pass
    # Postponed annotations may name what is local to the code that defines the tool.
    local: dict[str, Any] = {}
    frame = sys._getframe().f_back
    while frame:
        local = {**frame.f_locals, **local} if frame.f_globals.get("__name__") == function.__module__ else local
        frame = frame.f_back
    try:
        return get_type_hints(function, localns=local, include_extras=True)
    except NameError as error:
        raise ConfigurationError(f"a type hint cannot be resolved: {error}") from None


class _Hinted:
    def __init__(self, hint: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(hint)
        except PydanticUserError as error:
            raise ConfigurationError(f"a type hint has no JSON form: {error.message.partition('. ')[0]}") from None

    @cached_property
    def schema(self) -> dict[str, Any]:
        with suppress(PydanticUserError):
            return self._adapter.json_schema()
        return {}


class HintedInput(_Hinted):
    """Lax, as models need: "5" is a fine int. The policy sees what comes out, not what went in."""

    def __init__(self, signature: Signature) -> None:
        fields: dict[str, Any] = {}
        for name, parameter in signature.parameters.items():
            hint, default = signature.hints.get(name, Any), parameter.default
            if default is not parameter.empty:
                field = default if isinstance(default, FieldInfo) else Field(default=default)
                hint = Annotated[hint, field] if field.is_required() else NotRequired[Annotated[hint, field]]
            fields[name] = hint
        config = ConfigDict(extra="allow" if signature.open else "forbid", allow_inf_nan=False)
        super().__init__(with_config(config)(TypedDict("Input", fields)))  # type: ignore[operator]

    def check(self, value: Any, frozen: Snapshot) -> Any:
        try:
            try:
                return self._adapter.validator.validate_python(value)
            except ValidationError:
                # A strict model takes a date or a decimal as text only from JSON.
                return self._adapter.validate_json(frozen.json)
        except Exception as error:
            raise breach_of(error) from None


class HintedOutput(_Hinted):
    """Strict, because the caller gets the tool's own value: it must fit as it is, or as its JSON does."""

    def check(self, value: Any, frozen: Snapshot) -> Any:
        try:
            try:
                self._adapter.validator.validate_python(value, strict=True)
            except ValidationError:
                self._adapter.validate_json(frozen.json, strict=True)
        except Exception as error:
            raise breach_of(error) from None
        return value

    def promises(self, value: Any) -> bool:
        with suppress(Exception):
            self._adapter.validator.validate_python(value, strict=True)
            return True
        with suppress(Exception):
            # Strict mode knows only the built-in kinds of mapping and sequence.
            if isinstance(value, Mapping | range):
                plain = dict(value) if isinstance(value, Mapping) else list(value[:1])
                self._adapter.validator.validate_python(plain, strict=True)
                return True
        return False

    def restore(self, recorded: Any) -> Any:
        """A recorded output in the type that the tool returned, where that can be done."""
        with suppress(Exception):
            return self._adapter.validate_json(snapshot(recorded).json)
        with suppress(Exception):
            return self._adapter.validate_python(unconverted(recorded))
        return recorded


def breach_of(error: Exception) -> BreachError:
    if not isinstance(error, ValidationError):
        return BreachError(describe(error))
    # The offending values stay out of the message, since they may be secret.
    problems = error.errors(include_url=False, include_input=False, include_context=False)[:5]
    return BreachError("; ".join(_at(problem["loc"], problem["msg"]) for problem in problems))


def _at(path: Any, problem: str) -> str:
    return f"{'.'.join(map(str, path))}: {problem}" if path else problem


class _Written(Decimal):
    """A number as JSON spells it. As binary fractions, 19.99 is no multiple of 0.01."""

    __repr__ = Decimal.__str__


def _as_written(frozen: Snapshot) -> Any:
    def number(text: str) -> int | Decimal:
        return int(exact) if (exact := _Written(text)) == exact.to_integral_value() else exact

    return json.loads(frozen.json, parse_float=number)


class SchemaContract:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        import jsonschema
        import referencing

        try:
            self.schema: dict[str, Any] = snapshot(schema).value()
            kind = jsonschema.validators.validator_for(self.schema, jsonschema.Draft202012Validator)
            kind.check_schema(self.schema)
        except (NotStorableError, TypeError, jsonschema.SchemaError) as error:
            raise ConfigurationError(f"its JSON Schema is invalid: {getattr(error, 'message', error)}") from None
        # With an empty registry, a remote $ref fails instead of being fetched.
        self._validator = kind(_as_written(snapshot(self.schema)), registry=referencing.Registry())

    def check(self, value: Any, frozen: Snapshot) -> Any:
        try:
            with localcontext(Context(prec=700)):  # Enough to divide the largest float by the smallest.
                problems = list(islice(self._validator.iter_errors(_as_written(frozen)), 5))
        except Exception as error:
            raise BreachError(f"the schema could not be applied: {describe(error)}") from None
        if problems:
            raise BreachError("; ".join(_at(problem.absolute_path, _unmet(problem)) for problem in problems))
        return value


def _unmet(problem: Any) -> str:
    if problem.validator in ("required", "additionalProperties"):
        return str(problem.message)
    return f"does not meet {problem.validator}: {problem.validator_value!r:.200}"


def secret_fields(schema: Any) -> Iterator[str]:
    """The names of fields, at any depth, that a schema marks as passwords. `SecretStr` does that."""
    if isinstance(schema, dict) and isinstance(properties := schema.get("properties"), dict):
        yield from (name for name, field in properties.items() if _is_password(field))
    for member in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from secret_fields(member)


def _is_password(field: Any) -> bool:
    if not isinstance(field, dict):
        return False
    inner = [*field.get("anyOf", ()), field.get("items"), field.get("additionalProperties")]
    return field.get("format") == "password" or any(map(_is_password, inner))
