"""The messages, calls and changes in which a text stands."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import get_args

from ledger._domain.action import Action, fold_actions
from ledger._domain.causes import CauseRecorded
from ledger._domain.conversation import MessageRecorded, Role
from ledger._domain.event import Event
from ledger._domain.result import Status
from ledger._errors import ConfigurationError
from ledger._store.mapper import decode
from ledger._store.search import decoded
from projections._extract import Extract, select
from projections._history.conversation import role_of
from projections._history.fold import fold, time_of
from projections._query.arguments import bound
from projections._query.ids import RunId
from projections._query.labels import Labels
from projections._query.period import Time
from projections._query.served import served
from projections._query.source import Source, opened
from projections._search.candidates import Candidates, Wanted
from projections._search.entries import TEXT, tag
from projections._search.passages import SEARCHED, Where, content_of, passages
from projections._search.phrase import Phrase, Snippet
from projections._search.words import joints_within, pieces_of
from projections._view import View

_OUTCOMES = {"achieved": True, "missed": False}
_REMEMBERED = 1024


class SearchHit(View):
    """One event that holds the text, at its first place there."""

    run_id: str
    agent: str
    where: Where
    """A `note` is any other text, such as a check's detail or an approver's reason."""
    role: Role | None
    """Who said it. A call's output and error are the `tool`'s."""
    action_id: str | None
    message_id: str | None
    """Of the message, or of the goal or reasoning that holds its text."""
    tool: str | None
    status: Status | None
    """The call's."""
    time: str | None
    position: int
    snippet: str
    """The text with what stands around it, on one line."""
    match_start: int
    match_end: int
    """Where the text stands in the snippet, in characters."""


@served
def search(
    source: Source,
    text: str,
    *,
    run: "RunId | None" = None,
    agent: str | None = None,
    tool: str | None = None,
    labels: Labels = None,
    role: str | None = None,
    status: str | None = None,
    outcome: str | None = None,
    since: Time = None,
    until: Time = None,
    before: int | None = None,
    limit: int | None = None,
) -> list[SearchHit]:
    """Where the text stands, in any case, the last recorded first.

    For the next page, give the last one's `position` as `before`.
    `status` is a call's. `outcome` is `achieved` or `missed`, and a child run that was not judged has its parent's.
    """
    phrase = Phrase(text)
    for name, given, known in (
        ("a role", role, get_args(Role)),
        ("a call's status", status, get_args(Status)),
        ("an outcome", outcome, tuple(_OUTCOMES)),
    ):
        if given not in (None, *known):
            raise ConfigurationError(f"{name} is one of {', '.join(known)}, not {given!r}")
    limit = bound(limit, "limit")
    before = bound(before, "before")
    with opened(source, "write") as store:
        selection = select(store, run=run, agent=agent, tool=tool, labels=labels, since=since, until=until)
        finder = _Finder(Extract(store, selection), role, status, _OUTCOMES.get(outcome or ""))
        return list(islice(finder.hits(phrase, before), limit))


class _Finder:
    def __init__(self, extract: Extract, role: str | None, status: str | None, achieved: bool | None) -> None:
        self._extract, self._store = extract, extract.store
        self._role, self._status, self._achieved = role, status, achieved
        self._call = lru_cache(_REMEMBERED)(self._read_call)
        self._verdict = lru_cache(_REMEMBERED)(self._read_verdict)
        self._cited = lru_cache(16)(self._read_cited)

    def hits(self, phrase: Phrase, before: int | None) -> Iterator[SearchHit]:
        tags = [tag("role", self._role) if self._role else TEXT]
        wanted = Wanted(tags, pieces_of(phrase.text), joints_within(phrase.text))
        for row in Candidates(self._extract).rows(SEARCHED, wanted, before=before):
            for where, text in passages(row.topic, content_of(row)):
                if snippet := phrase.find(text):
                    event = decode(row.state, None, row.id)
                    if event and self._extract.covers(event) and (hit := self._hit(event, where, text, snippet)):
                        yield hit
                    break

    def _hit(self, event: Event, where: Where, text: str, snippet: Snippet) -> SearchHit | None:
        run = self._extract.run(event.run_id)
        if run is None or (self._achieved is not None and self._verdict(run.run_id) is not self._achieved):
            return None
        role: Role | None = "user" if where == "task" else "tool" if where in ("output", "error") else None
        if isinstance(event, MessageRecorded):
            role = event.role
        elif isinstance(event, CauseRecorded):
            role = role_of(event, run.provenance) or self._cited(run.run_id).get(event.originator_id)
            where = "message" if role else where
        if self._role not in (None, role) or (where == "task" and self._is_prompt(run.run_id, run.provenance, text)):
            return None
        action_id = getattr(event, "action_id", None)
        call = self._call(action_id) if action_id else None
        status = call.status(self._extract.now) if call else None
        if self._status not in (None, status):
            return None
        return SearchHit(
            run_id=run.run_id,
            agent=run.agent,
            where=where,
            role=role,
            action_id=action_id,
            message_id=event.originator_id if where in ("message", "reasoning") else None,
            tool=call.started.tool_id if call else None,
            status=status,
            time=time_of(event, run.provenance),
            position=event.position or 0,
            snippet="".join(snippet),
            match_start=len(snippet.before),
            match_end=len(snippet.before) + len(snippet.found),
        )

    def _is_prompt(self, run_id: str, provenance: str, task: str) -> bool:
        """A task that only repeats the first prompt is found as that message."""
        first = self._store.search.rows(filed=(run_id, 0), topics=["cause.recorded"], limit=1, content=True)
        return any(
            isinstance(cause, CauseRecorded)
            and role_of(cause, provenance) == "user"
            and cause.said("summary") == task
            and self._extract.covers(cause)
            for cause in decoded(first)
        )

    def _read_call(self, action_id: str) -> Action | None:
        return fold_actions(decoded(self._store.owned(action_id, content=False))).get(action_id)

    def _read_cited(self, run_id: str) -> dict[str | None, Role]:
        messages = self._store.search.events(filed=(run_id, 0), topics=["message.recorded"])
        return {message.said_in: message.role for message in messages if isinstance(message, MessageRecorded)}

    def _read_verdict(self, run_id: str) -> bool | None:
        """A run that was not judged has its parent's."""
        if (run := self._extract.run(run_id)) is None:
            return None
        if self._store.search.count(filed=(run_id, 0), topics=["goal.judged"]):
            goals = self._store.search.events(filed=(run_id, 0), topics=["cause.recorded", "goal.judged"])
            return fold([run, *goals])[run_id].achieved
        parent = self._extract.run(run.parent_run_id)
        return self._verdict(parent.run_id) if parent and (parent.position or 0) < (run.position or 0) else None
