"""What a run or a tool reports along the way. Each is a stream of one event."""

from typing import Literal

from ledger._domain.event import RunEvent

CheckStatus = Literal["passed", "failed", "skipped"]


class CheckRecorded(RunEvent):
    """Content: `name`, `detail`."""

    type: Literal["check.recorded"] = "check.recorded"
    status: CheckStatus
    causes: tuple[str, ...] | None = None
    inferred: bool | None = None
    """Nobody reported it: it was read from a test run or a linter, whose action is its cause."""


class ChangeRecorded(RunEvent):
    """A change of state that happened. Content: `target`."""

    type: Literal["change.recorded"] = "change.recorded"
    change_type: str
    action_id: str | None = None


class ArtifactRecorded(RunEvent):
    """Something produced; its `originator_id` is the artifact id. Content: `name`, `uri`, `sha256`, `media_type`."""

    type: Literal["artifact.recorded"] = "artifact.recorded"
    action_id: str | None = None
