"""The eventsourcing application: appending events, and the reads that execution and projections share."""

import hmac
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from eventsourcing.application import AggregateNotFoundError, Application, ProcessingEvent, Repository
from eventsourcing.persistence import EventStore, InfrastructureFactory, Recording
from eventsourcing.popo import POPOFactory
from eventsourcing.utils import Environment, EnvType

from ledger._domain.action import Action, fold_actions
from ledger._domain.claims import SourceClaimed
from ledger._domain.event import Absent, Event
from ledger._domain.ids import derived_id, is_id
from ledger._domain.lookups import children_key
from ledger._domain.run import Run, cancellation_id, fold_run
from ledger._errors import DamagedStoreError, NewerFormatError, StoreError, UnknownIdError
from ledger._store.database import FORMAT, Access
from ledger._store.location import open_database
from ledger._store.mapper import EventMapper, Stored
from ledger._store.raw import RawTables
from ledger._store.recorder import Recorder, Streams
from ledger._store.search import decoded


class Store(Application[str]):
    """A ledger's log. Positions are 1, 2, 3… in commit order, so reading up to `head()` is reading a snapshot."""

    name = "ledger"
    log_section_size = 2000
    recorder: Recorder

    def __init__(
        self, location: str | os.PathLike[str], access: Access = "create", *, secret: str | None = None
    ) -> None:
        """`secret` is for a ledger that is created to receive a copy."""
        self.database = open_database(location, access, secret)
        self.reopened_by = os.fspath(getattr(self.database, "path", location))
        """For another process of ours. It may hold a password."""
        self.raw = RawTables(self.database)
        try:
            self.ledger_id, self._secret = self._read_identity()
        except BaseException:
            self.database.release()
            raise
        super().__init__()
        self.search = self.recorder.search
        self._runs, self._actions = self._repository_of(self.run_rows), self._repository_of(self.owned)

    def _repository_of(self, select: Callable[[str], list[Stored]]) -> Repository[str]:
        return Repository(EventStore(self.mapper, Streams(select)))

    def _read_identity(self) -> tuple[str, bytes]:
        meta = dict(self.raw.meta())
        try:
            if int(meta["format"]) != FORMAT:
                raise NewerFormatError(
                    f"{self.database.location} is a ledger of format {meta['format']}, and this release reads "
                    f"format {FORMAT}; upgrade execution-ledger"
                )
            return str(meta["ledger_id"]), bytes.fromhex(meta["secret"])
        except (KeyError, ValueError, TypeError):
            raise DamagedStoreError(f"{self.database.location} is damaged: ledger_meta is incomplete") from None

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        # The library would read os.environ, where a stray variable changes the stored bytes.
        return Environment(name, {})

    def construct_factory(self, env: Environment) -> InfrastructureFactory[Any]:
        # It only wires our mapper and recorder together.
        return POPOFactory(env)

    def construct_mapper(self) -> EventMapper:
        return EventMapper()

    def construct_recorder(self) -> Recorder:
        return Recorder(self.database)

    def close(self) -> None:
        """Release the connections. A late write opens them again."""
        self.database.release()

    def __del__(self) -> None:
        # The library closes here, but a finalizer must not wait for a lock.
        pass

    def append(self, events: Sequence[Event], absent: Absent = (), **how: Any) -> list[Recording[str]]:
        """Store all of the events durably or none. Raises `ConflictError` to a loser. `how` is for the recorder."""
        # By name, since Python 3.11 takes 10 µs to check each positional argument against the library's protocols.
        return self.save(events=events, absent=absent, **how)

    def _record(self, processing_event: ProcessingEvent[str]) -> list[Recording[str]]:
        how = processing_event.saved_kwargs
        return self.events.put([*processing_event.events, *how.pop("events", ())], **how)

    def blind(self, purpose: str, *parts: str) -> str:
        """An id for personal text, such as a subject or a key, that only this ledger can derive."""
        mac = hmac.digest(self._secret, derived_id(purpose, *parts).encode(), "sha256")
        return derived_id("blind", mac.hex())

    def key_id(self, agent: str, key: str) -> str:
        """The stream of an agent's idempotency key."""
        return self.blind("key", agent, key)

    def derive(self, purpose: str, *parts: str) -> str:
        """An id on which an agent's processes agree. Behind a server, no other agent can derive it."""
        return derived_id(purpose, *parts)

    @property
    def location(self) -> str:
        """As it must be typed from any folder, and with no password."""
        return os.fspath(getattr(self.database, "path", self.database.location))

    def fingerprint(self, data: bytes) -> str:
        return hmac.digest(self._secret, b"fingerprint:" + data, "sha256").hex()

    def head(self) -> int:
        """The position of the newest event, or 0."""
        return self.recorder.max_notification_id()

    def scan(
        self, after: int = 0, through: int | None = None, *, topics: Sequence[str] = (), content: bool = False
    ) -> Iterator[Stored]:
        """The stored rows in order, a page at a time, up to `through` or to the head as it is at the start."""
        through = self.head() if through is None else through
        # Content can be large, so its pages are short.
        size = 100 if content else self.log_section_size
        while page := self.recorder.select_notifications(after + 1, size, through, topics, content=content):
            yield from page
            after = page[-1].id

    def read(
        self, after: int = 0, through: int | None = None, *, topics: Sequence[str] = (), content: bool = False
    ) -> Iterator[Event]:
        """As `scan`, but decoded, passing over types that this release does not know."""
        return decoded(self.scan(after, through, topics=topics, content=content))

    def stream(self, originator_id: str) -> list[Event]:
        """One aggregate's events."""
        return list(filter(None, self.events.get(originator_id))) if is_id(originator_id) else []  # type: ignore[arg-type]

    def latest(self, originator_id: str) -> Event | None:
        return next(decoded(self.recorder.select_events(originator_id, desc=True, limit=1)), None)

    def claimed(self, source_key: str) -> list[str]:
        """The ids that have stood for something outside, oldest first."""
        return [event.subject_id for event in self.stream(source_key) if isinstance(event, SourceClaimed)]

    def version(self, originator_id: str) -> int:
        """How many events a stream has, whether or not this release knows their types."""
        statement = "SELECT max(originator_version) FROM stored_events WHERE originator_id = ?"
        return int(self.database.query(statement, (originator_id,))[0][0] or 0)

    def filed(self, key: str, *, after: int = 0, content: bool = True) -> list[Event]:
        """The events filed under a key of `ledger._domain.lookups`, oldest first."""
        return self.search.events(filed=(key, after), content=content)

    def owned(self, owner_id: str, *, content: bool = True) -> list[Stored]:
        """The rows of a run or an action, in order. A key's stream comes whole, so it may reach into other runs."""
        return self.search.owned(owner_id, content=content) if is_id(owner_id) else []

    def run_events(self, run_id: str, *, content: bool = True) -> list[Event]:
        """Every event of a run, in order, but not those of its children."""
        return [event for event in decoded(self.owned(run_id, content=content)) if event.run_id == run_id]

    def newest(self, run_id: str, topics: Collection[str]) -> Event | None:
        """A run's last event of these types, without its content."""
        return next(decoded(self.search.newest_owned(run_id, topics)), None)

    def children(self, run_id: str) -> list[str]:
        return [event.originator_id for event in self.filed(children_key(run_id), content=False)]

    def family(self, run_id: str) -> list[str]:
        """The run and all its descendants, parents first."""
        found = [run_id]
        for member in found:
            found += (child for child in self.children(member) if child != run_id)
        return found

    def run_rows(self, run_id: str, *, content: bool = True) -> list[Stored]:
        """A run's own stream, and that of its cancellation."""
        return self.search.rows(streams=(run_id, cancellation_id(run_id)), content=content)

    def run(self, run_id: str) -> Run:
        run: Run = _load(self._runs, "run", run_id, fold_run)
        return run

    def lineage(self, run_id: str) -> list[Run]:
        """The run, its parent, and so on to the root."""
        line = [self.run(run_id)]
        while parent := line[-1].started.parent_run_id:
            if any(known.id == parent for known in line):
                raise StoreError(f"run {parent} is its own ancestor; run `ledger verify`")
            line.append(self.run(parent))
        return line

    def action(self, action_id: str) -> Action:
        """An action with its attempts."""
        action: Action = _load(self._actions, "action", action_id, partial(_fold_action, action_id))
        return action


def _load(repository: Repository[str], kind: str, given: str, fold: Callable[[Any, Iterable[Any]], Any]) -> Any:
    if is_id(given):
        with suppress(AggregateNotFoundError):
            return repository.get(given, projector_func=fold)
    hint = "" if is_id(given) else "; this takes a whole id, as --json prints it"
    raise UnknownIdError(f"there is no {kind} with the id {given!r}{hint}")


def _fold_action(action_id: str, _: None, events: Iterable[Event]) -> Action | None:
    return fold_actions(events).get(action_id)
