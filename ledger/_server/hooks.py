"""`POST /v1/hooks/VENDOR`: a coding agent's hook, run here within the identity of its token.

The body is one line of JSON, a `Note`, and then the payload as the agent wrote it. Where the hook would look at the
disk, the answer is a question, and the client sends the same event again with more in its note.
"""

import json
from collections.abc import Collection
from functools import partial
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from ledger import _clock as clock
from ledger._domain.hooked import agent_source
from ledger._domain.times import shifted
from ledger._errors import ConfigurationError, NotPermittedError, UnknownIdError
from ledger._executor.executor import Executor
from ledger._gate.commands import Call
from ledger._importers.endings import answers_among
from ledger._importers.facts import Answered
from ledger._importers.source import STDIN
from ledger._policy.folders import is_path
from ledger._policy.protocol import Policy
from ledger._policy.rules import Rules, contents
from ledger._runtime import run_sync
from ledger._runtime.callers import caller
from ledger._server.operations import operation
from ledger._server.roles import AGENTS
from ledger._server.visit import Visit
from ledger._tools.tool import DEFAULT_TIMEOUT_MS, Registry
from ledger.adapters._hooks import events, payload, unreported
from ledger.adapters._hooks.flags import Flags, UsageError
from ledger.adapters._hooks.session import AgentSession, HookedCall, last_record
from ledger.adapters._hooks.session import hooked_call as call_under
from ledger.adapters._hooks.settings import EVENTS

PATH = "/v1/hooks/"
_YEAR = 366 * 86400


class Tail(BaseModel):
    """The last lines of the agent's log."""

    size: int
    whole: bool
    lines: list[str]


class Note(BaseModel):
    """What the hook's process adds to the payload."""

    url: Annotated[str, Field(max_length=2000, pattern=r"^https?://")]
    """This server, as that machine reaches it."""
    agent: str | None = None
    observe: bool | None = None
    blocked: bool | None = None
    """The answer to this call never came, so it did not run."""
    waited: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """How many seconds ago it happened, if it could not be sent then."""
    places: dict[str, tuple[str, ...]] | None = None
    found: dict[str, list[int]] = {}
    """For each word that was sought in the agent's log, where its lines begin."""
    lines: dict[int, str] = {}
    tail: Tail | None = None
    messages: bool = True


class _Question(Exception):
    def __init__(self, verdict: str, about: Collection[str]) -> None:
        self.answer = {"verdict": verdict, "about": list(about)}


class _Session(AgentSession):
    is_here = False

    def __init__(self, at: Visit, flags: Flags, given: payload.Payload, note: Note) -> None:
        self._at, self._note, self._asking, self.owner = at, note, False, at.actor.name
        super().__init__(Executor(at.gate, Registry((), DEFAULT_TIMEOUT_MS, None)), at.gate, flags, given, at.tools)
        if note.waited is not None:
            self.source_time = shifted(clock.now(), -min(note.waited, _YEAR))

    @property
    def location(self) -> str:
        return self._note.url

    def key_of(self, agent_id: str | None) -> str:
        return _source(self._at, self.vendor, self._session_id, agent_id)

    def blind(self, purpose: str, *parts: str) -> str:
        return self._at.blind(purpose, *parts)

    def named(self, agent: str) -> str:
        """Whatever the cleaning of secrets does to the rest, the token's name stays in front."""
        name = self._at.actor.name
        return name if agent == name else f"{name}/{super().named(agent.removeprefix(f'{name}/'))}"

    def placed(self, call: Call) -> Call:
        if self._note.places is None and _goes_by_folders(self._at.policy, call):
            raise _Question("needs_places", dict.fromkeys(call.targets))
        return call._replace(places=self._note.places)

    def logged(self, path: str, call_ids: Collection[str]) -> dict[str, Answered]:
        return answers_among(self._lines_with, self.vendor, call_ids, STDIN)

    def _lines_with(self, words: Collection[str], start: int) -> dict[int, bytes]:
        found, lines = self._note.found, self._note.lines
        if unsought := [word for word in words if word not in found]:
            self._asking = True
            raise _Question("needs_lines", unsought)
        begins = {at for word in words for at in found[word] if at >= start and at in lines}
        return {at: _as_read(lines[at]) for at in begins}

    def tail(self, path: str, size: int) -> tuple[list[bytes], bool]:
        if (tail := self._note.tail) is None:
            return [], True
        if tail.size < size:
            self._asking = True
            raise _Question("needs_tail", [str(size)])
        return list(map(_as_read, tail.lines)), tail.whole

    async def end(self) -> None:
        if not self._asking:  # The outcomes come first.
            await super().end()


def _as_read(line: str) -> bytes:
    try:
        return line.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise ConfigurationError("a line of the log has half a character") from None


def _source(at: Visit, vendor: str, session_id: str, agent_id: str | None = None) -> str:
    return agent_source(f"{at.actor.name}/{vendor}", session_id, agent_id)


def _goes_by_folders(policy: Policy | None, call: Call) -> bool:
    if not (policy and call.tool and call.targets and all(map(is_path, call.targets))):
        return False
    if not isinstance(policy, Rules):
        return True
    file, tool = contents(policy), call.tool
    names = {"tools": call.tool_id, "classes": tool.action_class, "surfaces": tool.surface, "servers": tool.server}
    rules = (*file.rules, *(limit.rule for limit in file.limits))
    return any(rule.under and not rule.excluded_by(**names) for rule in rules)


def admit(at: Visit, vendor: str) -> None:
    """Before the body is read."""
    if at.actor.role not in AGENTS:
        raise NotPermittedError(f"{at.actor.name!r} has the role {at.actor.role}, and hooks need the role agent")
    if vendor not in EVENTS:
        raise UnknownIdError(f"there are hooks for {' and '.join(EVENTS)}, and not for {vendor!r:.80}")


def answer(at: Visit, vendor: str, body: bytes) -> bytes:
    """It blocks."""
    head, _, raw = body.partition(b"\n")
    try:
        # Unlike pydantic's own reader, this keeps the stray bytes of a path or a log.
        note = Note.model_validate(json.loads(head))
    except (ValidationError, ValueError, RecursionError):
        raise ConfigurationError("the body's first line is not a hook's note") from None
    agent = at.named(note.agent or at.actor.name, child=False)
    flags = Flags(vendor, note.url, observe=bool(note.observe), agent=agent, messages=note.messages)
    try:
        given, reason = payload.parse(raw), None
        if note.blocked:
            run_sync(unreported.end_blocked(_Session(at, flags, given, note), given))
        elif given.event in payload.HANDLED:
            reason = run_sync(events.record(_Session(at, flags, given, note), flags, given)).reason
    except UsageError as error:
        raise ConfigurationError(str(error)) from None
    except _Question as question:
        return json.dumps(question.answer).encode()
    return json.dumps({"verdict": "deny", "reason": reason} if reason else {"verdict": "pass"}).encode()


@operation(AGENTS)
async def hooked_call(
    at: Visit, vendor: str, session_id: str, agent_id: str | None, call_id: str | None
) -> HookedCall | None:
    """For a hook that watches folders."""
    return await caller().blocking(partial(call_under, at.store, _source(at, vendor, session_id, agent_id), call_id))


@operation(AGENTS)
async def last_hooked(at: Visit, vendor: str, session_id: str) -> str | None:
    """For `ledger hook doctor`."""
    return await caller().blocking(partial(last_record, at.store, _source(at, vendor, session_id)))
