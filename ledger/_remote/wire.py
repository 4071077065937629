"""The gate's commands and answers as JSON. Fields go by name, and defaults are left out, so either side can add one."""

import dataclasses
import hmac
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import BaseModel, TypeAdapter

from ledger import _errors as errors
from ledger._domain.actors import Role
from ledger._domain.catalogue import EVENT_TYPES
from ledger._domain.event import Event
from ledger._domain.ids import derived_id
from ledger._domain.text import storable
from ledger._proof.errors import ProofError

T = TypeVar("T")

GATE = "/v1/gate/"
REQUEST_ID, AGAIN, OBSERVED = "Ledger-Request", "Ledger-Again", "Ledger-Observed"
"""Headers: the client's name for a write, that it may have arrived before, and that its events are wanted."""
LONGEST_WAIT_SECONDS = 20
MOST_LISTED = 10_000
"""Of the causes, targets, tools or reports in one request."""
# The more particular come first.
STATUSES: dict[type[errors.LedgerError], int] = {
    errors.UnknownIdError: 404,
    errors.ConfigurationError: 400,
    errors.IllegalTransitionError: 409,
    errors.NotPermittedError: 403,
    errors.ReadOnlyStoreError: 403,
    errors.StoreError: 503,
    ProofError: 409,
    errors.LedgerError: 409,
}


class Welcome(NamedTuple):
    ledger_id: str
    name: str
    role: Role
    secret: str
    """From which this caller derives ids. See `own_id`."""


class Unresolved(NamedTuple):
    """The server's tool map names other targets than the client did. Begin again, and say where these lead."""

    targets: tuple[str, ...]


class News(NamedTuple):
    answered: tuple[str, ...] = ()
    """Invocations that no longer wait for a person."""
    cancelled: tuple[str, ...] = ()
    """Runs."""


def plain(value: Any) -> Any:
    """The value as JSON can hold it."""
    kind = type(value)
    if kind is str:
        return storable(value)
    if value is None or kind in (bool, int, float):
        return value
    if isinstance(value, tuple) and (fields := getattr(value, "_fields", None)):
        defaults = getattr(value, "_field_defaults")  # noqa: B009
        pairs = zip(fields, value, strict=True)
        return {name: plain(item) for name, item in pairs if name not in defaults or defaults[name] != item}
    if isinstance(value, dict):
        return {plain(name): plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list | frozenset):
        return [plain(item) for item in value]
    if kind is bytes:
        return value.decode()
    if isinstance(value, Event):
        return {name: item for name, item in vars(value).items() if item is not None}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, str | int | float):  # An enum.
        return orjson.loads(orjson.dumps(value))
    raise errors.ConfigurationError(f"{value!r:.100} cannot be recorded; give text, a number or plain JSON values")


def tagged(value: object) -> dict[str, Any]:
    """For an answer that may be of several types."""
    return {"kind": type(value).__name__, "value": value}


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def read(kind: type[T], value: Any) -> T:
    """An answer. Fields that a later server has added are passed over."""
    if isinstance(value, dict) and (fields := getattr(kind, "_fields", None)):
        value = {name: item for name, item in value.items() if name in fields}
    found: T = _adapter(kind).validate_python(value)  # type: ignore[arg-type]
    return found


def read_tagged(answer: dict[str, Any], *kinds: type[Any]) -> Any:
    for kind in kinds:
        if kind.__name__ == answer["kind"]:
            return read(kind, answer["value"])
    raise errors.StoreError(f"the server answered with a {answer['kind']}; upgrade execution-ledger")


def event_of(fields: dict[str, Any]) -> Event | None:
    """None if it is of a later release."""
    kind = EVENT_TYPES.get(fields["type"])
    return kind.model_validate(fields) if kind and fields["v"] == 1 else None


def events_of(listed: Iterable[dict[str, Any]]) -> list[Event]:
    return [event for event in map(event_of, listed) if event]


def refusal_of(error: errors.LedgerError) -> tuple[int, dict[str, str]]:
    kind = next(kind for kind in STATUSES if isinstance(error, kind))
    return STATUSES[kind], {"error": storable(str(error)), "kind": kind.__name__}


def error_of(kind: object, message: str) -> errors.LedgerError:
    return next((known for known in STATUSES if known.__name__ == kind), errors.StoreError)(message)


def own_id(secret: str, purpose: str, *parts: str) -> str:
    """A derived id whose end shows the server which agent derived it. So none can name a stream of anyone else."""
    head = derived_id("own", _mac(secret, derived_id(purpose, *parts)))[:-10]
    return head + _mac(secret, head)[:10]


def is_own_id(secret: str, given: str) -> bool:
    return hmac.compare_digest(given[-10:].encode(), _mac(secret, given[:-10])[:10].encode())


def _mac(secret: str, text: str) -> str:
    return hmac.digest(secret.encode(), text.encode(), "sha256").hex()
