"""What all events share, and what a decision gives."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, ParamSpec, TypeVar

from pydantic import BaseModel, ConfigDict

Content = dict[str, Any]
Absent = tuple[tuple[str, int], ...]
"""Events, as (originator id, version), that must not exist for a write to go ahead."""

P = ParamSpec("P")
E = TypeVar("E")
R = TypeVar("R", covariant=True)


class Event(BaseModel):
    """An envelope, which is kept for good, and optional content, which can be erased.

    Every field but `content` and `position` is the envelope. Nothing that may be personal belongs in it.
    Each event's docstring lists the keys of its content; any of them may be absent. Beside a `by` stands
    `authenticated`, which is `token` or `oidc`, if a server took that name from a credential.
    """

    # A short-lived process, such as a hook, should build only the validators that it uses.
    model_config: ClassVar[ConfigDict] = ConfigDict(frozen=True, defer_build=True)

    type: str
    v: int = 1
    """The schema version of this type of event."""
    originator_id: str
    originator_version: int = 1
    timestamp: str
    """When we recorded it."""
    source_time: str | None = None
    """When the source of an observed or imported event says that it happened."""
    run_id: str | None = None
    content_digest: str | None = None
    """Set by the store."""
    content: Content | None = None
    position: int | None = None
    """Set by the store."""

    @property
    def erased(self) -> bool:
        """It had content, which is gone. Also true if it was read without its content."""
        return self.content is None and self.content_digest is not None

    def said(self, key: str, default: Any = None) -> Any:
        """One value of the content, or the default if it is absent or erased."""
        return default if self.content is None else self.content.get(key, default)


class RunEvent(Event):
    """An event that belongs to a run."""

    run_id: str


def unchecked(kind: Callable[P, E]) -> Callable[P, E]:
    """The class's constructor without validation, for the events that each call makes. mypy checks their fields.

    This is `model_construct` with the defaults worked out once. What is read from a store is always validated.
    """
    model: Any = kind
    defaults = {name: field.default for name, field in model.model_fields.items()}
    names, new, put = set(defaults), object.__new__, object.__setattr__

    def construct(*_: P.args, **fields: P.kwargs) -> E:
        event: E = new(model)
        put(event, "__dict__", defaults | fields)
        put(event, "__pydantic_fields_set__", names)
        put(event, "__pydantic_extra__", None)
        put(event, "__pydantic_private__", None)
        return event

    return construct


class Decided(NamedTuple, Generic[R]):
    """Events to store together or not at all, and the reply that holds once they are stored."""

    events: Sequence[Event]
    reply: R
    absent: Absent = ()
