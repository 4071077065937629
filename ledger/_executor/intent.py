"""What an agent means to do, before anything has been checked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ledger import _clock as clock
from ledger._domain.arguments import required_text
from ledger._domain.ids import is_id
from ledger._errors import ConfigurationError
from ledger._tools.options import Retry


@dataclass(frozen=True, slots=True)
class ToolRequest:
    tool_id: str
    input: Any = None
    """A mapping of the tool's parameters. It is copied when the call starts."""
    idempotency_key: str | None = field(default=None, kw_only=True)
    tool_call_id: str | None = field(default=None, kw_only=True)
    """The model's or provider's id for the call. It is kept, but never used as a key."""
    retry: Retry | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        # Any other bad id may be a model's, and is recorded as a refused call.
        if callable(self.tool_id):
            raise ConfigurationError("name the tool by its id, as text, and give the tool itself to Ledger(tools=)")
        if self.idempotency_key is not None:
            required_text(self.idempotency_key, "idempotency_key")
        if self.tool_call_id is not None and not isinstance(self.tool_call_id, str):
            raise ConfigurationError(f"tool_call_id must be text, not {self.tool_call_id!r}")
        if self.retry is not None and not isinstance(self.retry, Retry):
            raise ConfigurationError(f"retry must be a Retry, not {self.retry!r}")


@dataclass(frozen=True, slots=True, kw_only=True)
class ActionIntent:
    """One action. `causes` and `depends_on` take ids, or the causes and results that have them."""

    id: str = field(default_factory=clock.new_id)
    description: str | None = None
    causes: Iterable[Any] = ()
    depends_on: Iterable[Any] = ()
    """Actions that must have succeeded, and plan steps that must be done."""
    tool: ToolRequest | None = None

    def __post_init__(self) -> None:
        if not is_id(self.id):
            raise ConfigurationError(f"an action's id must be a UUID as lower-case text, not {self.id!r}")
        if self.description is not None:
            required_text(self.description, "an action's description")
        if self.tool is not None and not isinstance(self.tool, ToolRequest):
            raise ConfigurationError(f"an intent's tool must be a ToolRequest, not {self.tool!r}")
        for name in ("causes", "depends_on"):
            if (given := getattr(self, name)) != ():
                object.__setattr__(self, name, ids_of(given, name))


def ids_of(references: Any, what: str) -> tuple[str, ...]:
    """The ids of causes, results or actions, given singly or as a list."""
    if references is None:
        return ()
    if isinstance(references, str) or not isinstance(references, Iterable):
        references = [references]
    ids = []
    for reference in references:
        found = getattr(reference, "action_id", None) or getattr(reference, "id", reference)
        if not is_id(found):
            raise ConfigurationError(f"{what} takes causes, results or their ids, not {reference!r}")
        ids.append(found)
    return tuple(dict.fromkeys(ids))
