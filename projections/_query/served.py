"""Projections whose source may be a server, which then runs them on its store. See `ledger._server.reading`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from functools import cache, wraps
from inspect import isgeneratorfunction, signature, unwrap
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args, get_type_hints

from pydantic import ValidationError

from ledger._domain.event import Event
from ledger._errors import ConfigurationError, StoreError
from ledger._store import Store
from ledger._store.location import is_served
from projections._query.source import Source, opened

if TYPE_CHECKING:
    from ledger._remote.store import RemoteStore

F = TypeVar("F", bound=Callable[..., Any])

_GREETING_SECONDS = 3
# What stands for an id travels as that id.
_AS_SENT = dict.fromkeys(("RunId", "Run", "Cause", "Action", "Result"), str)
# One text will do for a list of them.
_TEXTS: dict[Any, Any] = {Collection[str]: str | list[str], Sequence[str] | None: str | list[str] | None}


def is_remote(source: object) -> bool:
    """An address, a `Ledger` opened at one, or a `RemoteStore`, whose class is too slow to import for this."""
    return is_served(source) or getattr(source, "_remote", None) is not None or hasattr(source, "connection")


@contextmanager
def reached(source: Source) -> Iterator["Store | RemoteStore"]:
    """As `opened`, for code that also works through a server. An address takes its token from LEDGER_TOKEN."""
    if not is_remote(source):
        with opened(source) as store:
            yield store
    elif isinstance(source, str):
        from ledger._remote import wire
        from ledger._remote.connection import Connection
        from ledger._remote.store import RemoteStore

        with closing(Connection(source, None)) as connection:
            welcome = connection.send("hello", {}, patience=_GREETING_SECONDS)["value"]
            yield RemoteStore(connection, wire.read(wire.Welcome, welcome))
    else:
        yield cast("RemoteStore", remote.store if (remote := getattr(source, "_remote", None)) else source)


def served(projection: F) -> F:
    """Its first parameter is the source. One named `file` stays with the caller, and gets what the server writes."""

    @wraps(projection)
    def wherever(source: Any, *args: Any, **kwargs: Any) -> Any:
        several = source if isinstance(source, list | tuple) else [source]
        if not any(map(is_remote, several)):
            return projection(source, *args, **kwargs)
        if len(several) > 1:
            raise ConfigurationError("a server's ledger cannot be read together with another; name it alone")
        _, *arguments = signature(projection).bind(source, *args, **kwargs).arguments.items()
        answers = _answers(projection, several[0], dict(arguments))
        if isgeneratorfunction(projection):
            return answers
        (answer,) = answers
        return answer

    return cast(F, wherever)


@cache
def hints_of(projection: Callable[..., Any]) -> dict[str, Any]:
    """The types of its parameters and of its result, as they travel."""
    own = {name: hint for name, hint in projection.__annotations__.items() if name != "source"}
    hints = get_type_hints(SimpleNamespace(__annotations__=own), unwrap(projection).__globals__, _AS_SENT, True)
    return {name: _TEXTS.get(hint, hint) for name, hint in hints.items()}


def _answers(projection: Callable[..., Any], source: Source, arguments: dict[str, Any]) -> Iterator[Any]:
    from ledger._remote import reading, wire

    kind, file = hints_of(projection)["return"], arguments.pop("file", None)
    kind = get_args(kind)[0] if isgeneratorfunction(projection) else kind
    sent = wire.plain({name: _as_sent(value) for name, value in arguments.items()})
    with reached(source) as server:
        assert not isinstance(server, Store)
        for value in reading.values(server.connection, projection.__name__, sent, file):
            try:
                yield from wire.events_of([value]) if kind is Event else [wire.read(kind, value)]
            except ValidationError:
                raise StoreError("the server is of another release, whose answer this one cannot read") from None


def _as_sent(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | tuple):
        return list(value)
    return getattr(value, "action_id", None) or getattr(value, "id", value)
