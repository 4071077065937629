"""Recording imported calls, and pairing each result with its call."""

from collections.abc import Callable
from typing import Any

from ledger import _clock as clock
from ledger._domain.action import ActionStarted
from ledger._domain.call import Call
from ledger._domain.invocation import OUTCOMES, Invocation, ToolDenied, ToolEvent, ToolRequested, ToolStarted
from ledger._domain.result import Ending, Failure
from ledger._domain.text import label
from ledger._importers import identity
from ledger._importers.batch import Batch
from ledger._importers.contents import Contents
from ledger._importers.facts import Answered, Called, Noted
from ledger._importers.runs import OpenRun, Runs
from ledger._importers.scratch import Scratch
from ledger._importers.tool_map import ToolMap

REPORTED = "reported_by_source"
_MOST_HELD = 500
_FAILURES: dict[Ending, Failure] = {
    "failed": Failure("execution_failed", "", "tool"),
    "denied": Failure("authorization_denied", "", "authorization"),
    "cancelled": Failure("cancelled", "", "cancellation"),
    "timed_out": Failure("timed_out", "", "timeout"),
}


class Calls:
    """`tool.started` waits for the result or the log's end, because a call that was refused never started."""

    def __init__(
        self,
        batch: Batch,
        scratch: Scratch,
        contents: Contents,
        runs: Runs,
        tools: ToolMap,
        note: Callable[[Noted], None],
    ) -> None:
        self._batch, self._scratch, self._contents = batch, scratch, contents
        self._runs, self._tools, self._note = runs, tools, note
        self._held: dict[str, Call] = {}
        self._secrets: dict[str, set[str]] = {}

    def call(self, run: OpenRun, fact: Called) -> None:
        self._runs.start(run)
        first = identity.of_call(run.id, fact)
        repeat = 0 if fact.identity else self._scratch.count(self._contents.file["sha256"], first)
        key = self._batch.key(identity.of_call(run.id, fact, repeat) if repeat else first)
        action_id = self._batch.subject(key)
        if action_id is None and run.session.forked_from and (origin := self._runs.id_of(run.session.forked_from)):
            action_id = self._batch.subject(self._batch.key(identity.of_call(origin, fact, repeat)))
            if action_id:
                self._batch.claim(key, action_id)  # For a fork of this fork.
        if fact.turn != run.turn:
            run.causes, run.turn = None, fact.turn
        secrets: set[str] = set()
        if action_id is None:
            action_id = self._request(run, fact, key, secrets)
        else:
            started = self._held[action_id].started if action_id in self._held else self._batch.stream(action_id)[0]
            assert isinstance(started, ActionStarted)
            run.causes = started.causes if started.run_id == run.id else None
            self._contents.learn(fact, secrets)
        run.said.clear()
        if secrets:
            _hold(self._secrets, action_id, secrets)
        if not self._scratch.one("SELECT 1 FROM calls WHERE action = ? AND answered = 0", action_id):
            self._scratch.rows("INSERT INTO calls VALUES (?, ?, ?, 0)", run.id, ascii(fact.ref), action_id)

    def _request(self, run: OpenRun, fact: Called, key: str, secrets: set[str]) -> str:
        contents, tool = self._contents, self._tools.find(fact.tool, fact.arguments)
        content = None if run.erased else contents.call(fact, tool, secrets)
        if run.said:
            text = "\n\n".join(said.text for said in run.said)
            run.causes = (self._runs.cause(run, "reasoning", text, run.said[0].time, run.goal),)
        action_id = clock.new_id()
        shared: dict[str, Any] = {
            "timestamp": clock.now(),
            "source_time": fact.time,
            "run_id": run.id,
            "tool_id": contents.label(fact.tool),
            "provenance": "imported",
        }
        started = ActionStarted(
            originator_id=action_id,
            action_class=tool.action_class,
            surface=tool.surface and label(tool.surface),
            server=contents.label(tool.server),
            causes=run.causes or ((run.goal,) if run.goal else None),
            tool_call_id=contents.label(fact.call_id),
            source_key=key,
            trace_id=fact.trace_id,
            span_id=fact.span_id,
            content=content,
            **shared,
        )
        requested = ToolRequested(originator_id=clock.new_id(), action_id=action_id, **shared)
        self._batch.claim(key, action_id)
        self._batch.add(started, requested)
        run.grew = True
        _hold(self._held, action_id, Call(started.model_copy(update={"content": None}), (Invocation((requested,)),)))
        return action_id

    def answer(self, run: OpenRun, fact: Answered) -> None:
        if run.turn is None:
            run.causes = None
        statement = "SELECT rowid, action FROM calls WHERE run = ? AND ref = ? AND answered = 0 ORDER BY rowid LIMIT 1"
        found = list(self._scratch.rows(statement, run.id, ascii(fact.ref)))
        if not found and not fact.ref:
            # Some logs number their calls but not their results.
            statement = "SELECT rowid, action FROM calls WHERE run = ? AND answered = 0 ORDER BY rowid LIMIT 1"
            found = list(self._scratch.rows(statement, run.id))
        if not found:
            self._note(Noted(fact.line, f"the result for {label(fact.ref)!r} matches no call, and is left out"))
            return
        row, action_id = found[0]
        if call := self._unended(action_id):
            secrets, run.grew = self._secrets.pop(action_id, set()), True
            self._end(call, fact, None if run.erased else self._contents.result(fact, secrets))
        self._scratch.rows("UPDATE calls SET answered = 1 WHERE rowid = ?", row)

    def _end(self, call: Call, fact: Answered, content: dict[str, Any] | None) -> None:
        failure = _FAILURES.get(fact.status)
        if fact.status == "denied":
            message = content and {"message": content["message"]}
            call = self._then(call, ToolDenied, source_time=fact.time, reason=REPORTED, content=message)
        else:
            call = self._then(
                self._started(call),
                OUTCOMES[fact.status],
                source_time=fact.time,
                effect="none" if call.started.action_class == "read" else "unknown" if failure else "applied",
                duration_us=fact.duration_us,
                error_code=failure and failure.code,
                layer=failure and failure.layer,
                content=content,
            )
        self._batch.add(
            call.end(clock.now(), fact.status, failure, source_time=fact.time, duration_us=fact.duration_us)
        )

    def leave_unanswered(self) -> None:
        for (action_id,) in self._scratch.rows("SELECT action FROM calls WHERE NOT answered ORDER BY rowid"):
            if call := self._unended(action_id):
                self._started(call)
                self._batch.pause()

    def _unended(self, action_id: str) -> Call | None:
        if call := self._held.pop(action_id, None):
            return call
        if len(self._batch.stream(action_id)) > 1:
            return None
        if self._batch.store.latest(action_id) is None:
            self._batch.flush()
        call = self._batch.store.call(action_id)
        return None if call.ended else call

    def _started(self, call: Call) -> Call:
        if call.attempts[-1].find(ToolStarted):
            return call
        return self._then(call, ToolStarted, source_time=call.started.source_time)

    def _then(self, call: Call, kind: type[ToolEvent], **fields: Any) -> Call:
        attempt = call.attempts[-1].then(kind, clock.now(), **fields)
        self._batch.add(attempt.last)
        return call.with_attempt(attempt)


def _hold(held: dict[str, Any], action_id: str, value: object) -> None:
    if len(held) >= _MOST_HELD:
        del held[next(iter(held))]
    held[action_id] = value
