"""One caller's view of the ledger. To an agent, all but its own runs does not exist."""

from collections.abc import Collection, Iterable
from functools import partial

from ledger._domain.action import Action
from ledger._domain.actors import Actor, identity_of
from ledger._domain.event import Event
from ledger._domain.ids import is_id
from ledger._domain.run import RunStarted
from ledger._errors import ConfigurationError, NotPermittedError, UnknownIdError
from ledger._remote.wire import is_own_id, own_id
from ledger._runtime.callers import caller
from ledger._server.service import Service


class Visit:
    def __init__(self, service: Service, actor: Actor, again: bool = False) -> None:
        self.service, self.actor, self.store = service, actor, service.store
        self.gate, self.policy, self.tools = service.regime
        self.again = again
        """The client has sent this request before, and got no answer."""

    @property
    def secret(self) -> str:
        """An agent sees the fingerprints of its own inputs, but no text begins with this byte."""
        return self.store.fingerprint(b"\xffids of " + self.actor.name.encode())

    def blind(self, purpose: str, *parts: str) -> str:
        """As this caller's own client would derive it."""
        return own_id(self.secret, purpose, *parts)

    def nameable(self, given: str, what: str) -> str:
        """An id for a new stream or lookup. The ledger derives some of its own, and nobody may take those first."""
        if not is_id(given) or (given[14] == "8" and not is_own_id(self.secret, given)):
            raise ConfigurationError(f"{what} must be a new UUID, in lower case")
        return given

    def derived(self, given: str, what: str) -> str:
        """An id to file something under. Any that exists could be another's, so only a derived one will do."""
        if not (is_id(given) and is_own_id(self.secret, given)):
            raise ConfigurationError(f"{what} must be derived from this token's secret")
        return given

    def named(self, agent: str, *, child: bool) -> str:
        """The name under which this token's agent, or one that it starts, is recorded."""
        if identity_of(agent) == self.actor.name:
            return agent
        if not child:
            raise NotPermittedError(
                f"this token is that of {self.actor.name!r}, and cannot start a run as {agent!r:.200}"
            )
        return f"{self.actor.name}/{agent}"

    def sees(self, run: RunStarted) -> bool:
        return self.actor.role != "agent" or identity_of(run.agent) == self.actor.name

    async def run(self, run_id: str) -> RunStarted:
        scope = self.gate.runs.scopes.get(run_id) or await self.gate.runs.scope(run_id)
        if not self.sees(scope.started):
            raise UnknownIdError(f"there is no run with the id {run_id!r}")
        return scope.started

    async def action(self, action_id: str) -> Action:
        """Its start is sure, but it may have gone on since."""
        action = await self.gate.action(action_id)
        try:
            await self.run(action.run_id)
        except UnknownIdError:
            raise UnknownIdError(f"there is no action with the id {action_id!r}") from None
        return action

    async def seen(self, events: Iterable[Event]) -> list[Event]:
        """Those of runs that the caller may see."""
        kept: list[Event] = []
        for event in events:
            if event.run_id and self.sees((await self.gate.runs.scope(event.run_id)).started):
                kept.append(event)
        return kept

    async def first_of(self, stream: str) -> Event | None:
        found = await caller().blocking(partial(self.store.stream, stream))
        return next(iter(await self.seen(found[:1])), None)

    async def unseen(self, ids: Collection[str]) -> list[str]:
        return [one for one in ids if await self.first_of(one) is None]
