"""Events on their way to the store, and the claims that keep any of them from being written twice."""

from collections import Counter

from ledger import _clock as clock
from ledger._domain.claims import SourceClaimed
from ledger._domain.event import Event
from ledger._domain.invocation import ToolDenied, ToolOutcome
from ledger._importers.identity import Key
from ledger._importers.report import ImportReport
from ledger._store import Store

MOST_EVENTS = 1000
MOST_BYTES = 2 * 1024**2


class Batch:
    def __init__(self, store: Store, report: ImportReport) -> None:
        self.store = store
        self._report = report
        self._events: list[Event] = []
        self._streams: dict[str, list[Event]] = {}
        self._bytes = 0

    def key(self, parts: Key) -> str:
        """Blinded, since a digest of what was said would outlive its erasure and confirm a guess."""
        return self.store.blind("import", *parts)

    def claimed(self, key: str) -> SourceClaimed | None:
        found = self._streams[key][-1] if key in self._streams else self.store.latest(key)
        return found if isinstance(found, SourceClaimed) else None

    def subject(self, key: str) -> str | None:
        claim = self.claimed(key)
        return claim.subject_id if claim else None

    def claim(self, key: str, subject_id: str, version: int = 1) -> None:
        claim = SourceClaimed(
            originator_id=key, originator_version=version, timestamp=clock.now(), subject_id=subject_id
        )
        self.add(claim)

    def add(self, *events: Event) -> None:
        self._events += events
        for event in events:
            self._streams.setdefault(event.originator_id, []).append(event)

    def weigh(self, size: int) -> None:
        self._bytes += size

    def pause(self) -> None:
        """What has been added is whole, so a commit may fall here."""
        if len(self._events) >= MOST_EVENTS or self._bytes >= MOST_BYTES:
            self.flush()

    def flush(self) -> None:
        """Raises `ConflictError` if another importer got to any of it first."""
        events, self._events, self._streams, self._bytes = self._events, [], {}, 0
        if not events:
            return
        self.store.append(events)
        kinds = Counter(event.type for event in events)
        self._report.events += len(events)
        self._report.runs += kinds["run.started"]
        self._report.calls += kinds["action.started"]
        self._report.outcomes.update(
            event.type.removeprefix("tool.") for event in events if isinstance(event, ToolOutcome | ToolDenied)
        )

    def stream(self, originator_id: str) -> list[Event]:
        """A stream's events, stored or not yet."""
        return self.store.stream(originator_id) + self._streams.get(originator_id, [])
