"""What a running tool can learn of its call, and report about it."""

import threading
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime

from ledger._content.reports import Report, artifact_report, change_report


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
    _reports: deque[Report] = field(default_factory=deque, repr=False)

    @property
    def cancelled(self) -> bool:
        return self.cancel.is_set()

    def state_change(self, type: str, target: object) -> None:
        """Report a change that has happened. It is stored with the call's outcome."""
        self._reports.append(change_report(type, target))

    def artifact(
        self, name: str, *, uri: object = None, sha256: str | None = None, media_type: str | None = None
    ) -> str:
        """Report something that the tool produced, and return its artifact id."""
        self._reports.append(report := artifact_report(name, uri, sha256, media_type))
        return report.id
