"""Recording imported calls, and pairing each result with its call."""

from collections.abc import Callable

from ledger._domain.action import ActionStarted
from ledger._domain.result import Effect, Ending, Failure, Outcome
from ledger._domain.text import label
from ledger._gate.batch import Batch
from ledger._gate.commands import ImportedCall
from ledger._importers import identity
from ledger._importers.contents import Contents
from ledger._importers.facts import Answered, Called, Noted
from ledger._importers.runs import OpenRun, Runs
from ledger._importers.scratch import Scratch
from ledger._tools.tool_map import ToolMap

_MOST_HELD = 500
_FAILURES: dict[Ending, Failure] = {
    "failed": Failure("execution_failed", "", "tool"),
    "denied": Failure("authorization_denied", "", "authorization", reason="reported_by_source"),
    "cancelled": Failure("cancelled", "", "cancellation"),
    "timed_out": Failure("timed_out", "", "timeout"),
}


class Calls:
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
            started = self._batch.stream(action_id)[0]
            assert isinstance(started, ActionStarted)
            run.causes = started.causes if started.run_id == run.id else None
            self._contents.learn(fact, secrets)
        run.said.clear()
        if secrets:
            if len(self._secrets) >= _MOST_HELD:
                del self._secrets[next(iter(self._secrets))]
            self._secrets[action_id] = secrets
        if not self._scratch.one("SELECT 1 FROM calls WHERE action = ? AND answered = 0", action_id):
            self._scratch.rows("INSERT INTO calls VALUES (?, ?, ?, 0)", run.id, ascii(fact.ref), action_id)

    def _request(self, run: OpenRun, fact: Called, key: str, secrets: set[str]) -> str:
        contents, tool = self._contents, self._tools.find(fact.tool, fact.arguments)
        content = None if run.erased else contents.call(fact, tool, secrets)
        if run.said:
            text = "\n\n".join(said.text for said in run.said)
            run.causes = (self._runs.cause(run, "reasoning", text, run.said[0].time, run.goal),)
        run.grew = True
        call = ImportedCall(
            run_id=run.id,
            source_key=key,
            source_time=fact.time,
            tool_id=contents.label(fact.tool),
            action_class=tool.action_class,
            surface=tool.surface and label(tool.surface),
            server=contents.label(tool.server),
            causes=run.causes or ((run.goal,) if run.goal else None),
            tool_call_id=contents.label(fact.call_id),
            trace_id=fact.trace_id,
            span_id=fact.span_id,
            content=content,
        )
        return self._batch.begin(call)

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
        if self._batch.is_open(action_id):
            secrets, run.grew = self._secrets.pop(action_id, set()), True
            content, failure = None if run.erased else self._contents.result(fact, secrets), _FAILURES.get(fact.status)
            if content and fact.status == "denied":
                content = {"message": content["message"]}
            effect: Effect = "unknown" if failure else "applied"
            outcome = Outcome(fact.status, effect, failure, fact.duration_us, source_time=fact.time)
            self._batch.settle(action_id, outcome, content)
        self._scratch.rows("UPDATE calls SET answered = 1 WHERE rowid = ?", row)

    def leave_unanswered(self) -> None:
        for (action_id,) in self._scratch.rows("SELECT action FROM calls WHERE NOT answered ORDER BY rowid"):
            if self._batch.is_open(action_id):
                self._batch.settle(action_id, None)
                self._batch.pause()
