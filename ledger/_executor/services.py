"""What every call on one ledger shares."""

from dataclasses import dataclass
from functools import cached_property

from ledger import _clock as clock
from ledger._domain.policy_text import PolicyRecorded, policy_id
from ledger._errors import ConflictError
from ledger._executor.journal import Journal
from ledger._executor.registry import Registry
from ledger._policy.authority import Authority
from ledger._redaction import Redactor
from ledger._store import Store


@dataclass
class Services:
    store: Store
    journal: Journal
    registry: Registry
    authority: Authority
    redaction: Redactor

    @cached_property
    def policy_digest(self) -> str | None:
        """The digest that decisions cite. Asking for it first makes sure that the ledger holds the text."""
        for digest, text in self.authority.texts.items():
            if self.store.latest(policy_id(digest)) is None:
                content = {"text": text}
                event = PolicyRecorded(
                    originator_id=policy_id(digest), timestamp=clock.now(), policy_digest=digest, content=content
                )
                try:
                    self.journal.append([event])
                except ConflictError:
                    continue  # Another process has just recorded the same text.
        return self.authority.digest
