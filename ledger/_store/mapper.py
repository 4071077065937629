"""Between events and their stored bytes. An event is encoded once, and never again."""

import os
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from eventsourcing.persistence import Mapper

from ledger._domain.catalogue import EVENT_TYPES
from ledger._domain.event import Event
from ledger._domain.lookups import lookup_keys
from ledger._errors import StoreError


class Row(NamedTuple):
    """What is written for one event. To the library, it is a stored event."""

    originator_id: str
    originator_version: int
    topic: str
    state: bytes
    """The envelope."""
    content: bytes | None
    keys: Sequence[str]


class Stored(NamedTuple):
    """An event as the store holds it. To the library, it is a notification; a tuple is much quicker to make."""

    originator_id: str
    originator_version: int
    topic: str
    state: bytes
    """The envelope."""
    id: int
    """The position."""
    content: bytes | None = None


def encode(event: Event) -> Row:
    envelope = {name: value for name, value in event.__dict__.items() if value is not None}
    envelope.pop("position", None)
    body = None
    if content := envelope.pop("content", None):
        # The salt goes when the content is erased, so the digest that remains cannot confirm a guess.
        body = orjson.dumps({"salt": os.urandom(16).hex(), **content})
        envelope["content_digest"] = sha256(body).hexdigest()
    stream, version, topic = envelope["originator_id"], envelope["originator_version"], envelope["type"]
    return Row(stream, version, topic, orjson.dumps(envelope), body, lookup_keys(envelope))


def decode(state: bytes, content: bytes | None = None, position: int | None = None) -> Event | None:
    """The event, or None if a later release wrote a type or schema version that this one does not know."""
    try:
        fields = orjson.loads(state)
        kind = EVENT_TYPES.get(fields["type"])
        if kind is None or fields["v"] != 1:
            return None
        fields["position"] = position
        if content is not None:
            fields["content"] = orjson.loads(content)
            del fields["content"]["salt"]
        return kind.model_validate(fields)
    except (ValueError, LookupError, TypeError) as error:
        raise StoreError(f"the event at position {position} is damaged; run `ledger verify`") from error


class EventMapper(Mapper[str]):
    """The library's mapper interface over the closed table of types."""

    def __init__(self) -> None:
        pass

    to_stored_event = staticmethod(encode)  # type: ignore[assignment]

    def to_domain_event(self, stored_event: Any) -> Any:
        return decode(stored_event.state, stored_event.content, stored_event.id)
