"""What a client may read of a server's store: for an agent, the events of its own runs."""

from functools import lru_cache
from typing import TypeAlias

from ledger._domain.action import Action, fold_actions
from ledger._domain.event import Event
from ledger._domain.run import Run, fold_run
from ledger._remote import wire
from ledger._remote.connection import Connection
from ledger._store import Store


class RemoteStore:
    """Each method is that of `Store`."""

    def __init__(self, connection: Connection, welcome: wire.Welcome) -> None:
        self.connection, self._secret = connection, welcome.secret
        self.ledger_id, self.location = welcome.ledger_id, connection.url
        self.key_id = lru_cache(256)(self._key_id)

    def blind(self, purpose: str, *parts: str) -> str:
        return wire.own_id(self._secret, purpose, *parts)

    derive = blind

    def _key_id(self, agent: str, key: str) -> str:
        return str(self.connection.ask("key_id", agent=agent, key=key))

    def stream(self, originator_id: str) -> list[Event]:
        return wire.events_of(self.connection.ask("stream", originator_id=originator_id))

    def filed(self, key: str, *, content: bool = True) -> list[Event]:
        return wire.events_of(self.connection.ask("filed", key=key, content=content))

    def run_events(self, run_id: str) -> list[Event]:
        return wire.events_of(self.connection.ask("run_events", run_id=run_id))

    def family(self, run_id: str) -> list[str]:
        return list(self.connection.ask("family", run_id=run_id))

    def run(self, run_id: str) -> Run:
        return self.lineage(run_id)[0]

    def lineage(self, run_id: str) -> list[Run]:
        folded = (fold_run(None, wire.events_of(own)) for own in self.connection.ask("lineage", run_id=run_id))
        return [run for run in folded if run]

    def action(self, action_id: str) -> Action:
        return fold_actions(wire.events_of(self.connection.ask("action", action_id=action_id)))[action_id]


AnyStore: TypeAlias = Store | RemoteStore
