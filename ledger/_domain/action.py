"""The Action aggregate: one thing that an agent set out to do, with or without a tool."""

from typing import Literal

from ledger._domain.event import RunEvent
from ledger._domain.result import ActionClass, Layer, Provenance


class ActionEvent(RunEvent):
    tool_id: str | None = None
    """None for an action that needs no tool; empty if a call named none."""

    @property
    def action_id(self) -> str:
        return self.originator_id


class ActionStarted(ActionEvent):
    """Content: `description`, `input` (as given), `arguments` (as validated, if they differ), `targets` (a list),
    `redacted` (true if secrets were removed), `input_preview` (for an input that could not be stored),
    `idempotency_key`, `cwd`, and for an import `source`.
    """

    type: Literal["action.started"] = "action.started"
    provenance: Provenance = "enforced"
    observe_only: bool | None = None
    """The call went ahead whatever the policy said."""
    action_class: ActionClass | None = None
    surface: str | None = None
    server: str | None = None
    idempotent: bool | None = None
    tool_digest: str | None = None
    """Set when the tool is not as `run.started` offered it."""
    causes: tuple[str, ...] | None = None
    depends_on: tuple[str, ...] | None = None
    key_id: str | None = None
    """The stream of its idempotency key."""
    compensates: str | None = None
    """The action that this one undoes."""
    tool_call_id: str | None = None
    source_key: str | None = None
    """A derived id by which an adapter or importer finds this action again."""
    trace_id: str | None = None
    span_id: str | None = None


class ActionCompleted(ActionEvent):
    """Content, only for an action without a tool: as for `tool.succeeded`."""

    type: Literal["action.completed"] = "action.completed"
    originator_version: int = 2
    duration_us: int | None = None


class ActionFailed(ActionEvent):
    """Content, only where no invocation holds it: `message`."""

    type: Literal["action.failed"] = "action.failed"
    originator_version: int = 2
    status: Literal["failed", "denied", "timed_out", "cancelled"] = "failed"
    error_code: str
    layer: Layer
    duration_us: int | None = None
