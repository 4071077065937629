"""What a running tool can learn of its call, and report about it."""

import threading
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime

from ledger import _clock as clock
from ledger._content.redaction import Redactor
from ledger._domain.arguments import required_text
from ledger._domain.event import Event
from ledger._domain.findings import ArtifactRecorded, ChangeRecorded
from ledger._domain.text import label


@dataclass(frozen=True, slots=True)
class Reporter:
    """Builds the events for state changes and artifacts, of a run or of one of its actions."""

    redaction: Redactor
    run_id: str
    action_id: str | None = None
    secrets: frozenset[str] = frozenset()

    def change(self, kind: str, target: object) -> ChangeRecorded:
        return ChangeRecorded(
            originator_id=clock.new_id(),
            timestamp=clock.now(),
            run_id=self.run_id,
            action_id=self.action_id,
            change_type=label(self.redaction.text(required_text(kind, "a state change's type"), self.secrets)),
            content={"target": self.redaction.text(str(target), self.secrets)},
        )

    def artifact(self, name: str, **details: object) -> ArtifactRecorded:
        details["name"] = required_text(name, "an artifact's name")
        return ArtifactRecorded(
            originator_id=clock.new_id(),
            timestamp=clock.now(),
            run_id=self.run_id,
            action_id=self.action_id,
            content={key: self.redaction.text(str(text), self.secrets) for key, text in details.items() if text},
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolContext:
    """Give a tool a parameter of this type to receive it. It is not part of the tool's input."""

    run_id: str
    action_id: str
    invocation_id: str
    attempt: int
    deadline: datetime
    idempotency_key: str | None
    """Pass it on to a provider that takes one."""
    tool_call_id: str | None
    cancel: threading.Event = field(default_factory=threading.Event)
    """Set on a timeout or a cancellation. A tool that stops early should raise `ToolError` with its effect."""
    _reporter: Reporter = field(repr=False)
    _reports: deque[Event] = field(default_factory=deque, repr=False)

    @property
    def cancelled(self) -> bool:
        return self.cancel.is_set()

    def state_change(self, type: str, target: object) -> None:
        """Report a change that has happened. It is stored with the call's outcome."""
        self._reports.append(self._reporter.change(type, target))

    def artifact(
        self, name: str, *, uri: object = None, sha256: str | None = None, media_type: str | None = None
    ) -> str:
        """Report something that the tool produced, and return its artifact id."""
        event = self._reporter.artifact(name, uri=uri, sha256=sha256, media_type=media_type)
        self._reports.append(event)
        return event.originator_id


def take_reports(context: ToolContext | None) -> list[Event]:
    return [context._reports.popleft() for _ in range(len(context._reports))] if context else []
