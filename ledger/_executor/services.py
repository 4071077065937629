"""What every call on one ledger shares."""

from contextlib import suppress
from dataclasses import dataclass

from ledger import _clock as clock
from ledger._content.redaction import Redactor
from ledger._domain.policy_text import PolicyRecorded, policy_id
from ledger._errors import ConflictError
from ledger._executor.journal import Journal
from ledger._executor.registry import Registry
from ledger._policy.authority import Authority
from ledger._store import Store


@dataclass
class Services:
    store: Store
    journal: Journal
    registry: Registry
    authority: Authority
    redaction: Redactor
    _policy_recorded: bool = False

    @property
    def policy_digest(self) -> str | None:
        """The digest that decisions cite. The ledger holds its text by then."""
        self.record_policy()
        return self.authority.digest

    def record_policy(self) -> None:
        """The first call may block for a commit, so make it before any work that runs on an event loop."""
        for digest, text in () if self._policy_recorded else self.authority.texts.items():
            if self.store.latest(policy_id(digest)) is None:
                event = PolicyRecorded(
                    originator_id=policy_id(digest), timestamp=clock.now(), policy_digest=digest, content={"text": text}
                )
                with suppress(ConflictError):  # Another process has just recorded the same text.
                    self.journal.append([event])
        self._policy_recorded = True
