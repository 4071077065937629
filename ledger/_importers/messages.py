"""Recording imported messages. One waits until the next call or request shows whether its text is reasoning."""

from collections.abc import Iterator

from ledger._domain.action import ActionStarted
from ledger._domain.causes import CauseRecorded
from ledger._domain.conversation import MessageRecorded
from ledger._domain.event import Content
from ledger._gate.batch import Batch
from ledger._gate.commands import ImportedMessage
from ledger._importers import identity
from ledger._importers.contents import Contents
from ledger._importers.facts import Asked, Instructed, Said, Shaped
from ledger._importers.runs import OpenRun, Runs, Unwritten
from ledger._importers.scratch import Scratch

_MOST_WAITING = 100


class Messages:
    def __init__(self, batch: Batch, scratch: Scratch, contents: Contents, runs: Runs, keeps: bool) -> None:
        self._batch, self._scratch, self._contents, self._runs, self._keeps = batch, scratch, contents, runs, keeps

    def hear(self, run: OpenRun, fact: Said | Instructed | Shaped) -> None:
        if not self._keeps:
            return
        key = identity.of_message(run.session.key, fact)
        repeat = 0 if fact.identity else self._scratch.count(self._contents.file["sha256"], key)
        if repeat:
            key = identity.of_message(run.session.key, fact, repeat)
        answers = run.answered if isinstance(fact, Shaped) and fact.answers else None
        run.unwritten.setdefault(self._batch.key(key), Unwritten(fact, repeat, answers))
        if len(run.unwritten) > _MOST_WAITING:
            oldest = next(iter(run.unwritten))
            self._write(run, {oldest: run.unwritten.pop(oldest)})

    def ask(self, run: OpenRun, request: Asked) -> None:
        self.flush(run)
        is_new = self._runs.ask(run, request)
        if is_new and self._keeps and run.goal and run.dated and not run.hooked:
            # An earlier release missed it, so the order of the log does not say where it belongs.
            placed = self._batch.key(identity.of_place(run.goal))
            self._batch.message(ImportedMessage(placed, run.home, "user", request.time, run.goal, follows=run.last))
        run.last = self._place_of(run) or run.last

    def _place_of(self, run: OpenRun) -> str | None:
        if run.goal and run.dated and self._batch.version(placed := self._batch.key(identity.of_place(run.goal))):
            return placed
        return run.goal

    def reasoning(self, run: OpenRun) -> str | None:
        """Record what the model has said since its last call as the cause of a new one."""
        said = {key: one.fact for key, one in run.unwritten.items() if isinstance(one.fact, Said)}
        if not said:
            return None
        whole = self._contents.text("\n\n".join(one.text for one in said.values()))
        cause = self._runs.cause(run, "reasoning", whole, next(iter(said.values())).time, run.goal)
        waiting, run.unwritten = run.unwritten, {}
        self._write(run, waiting, cause, whole)
        return cause

    def flush(self, run: OpenRun, action_id: str | None = None) -> None:
        """`action_id` is the call that comes next. If `run.causes` has its reasoning, that is on record already."""
        if run.unwritten:
            waiting, run.unwritten = run.unwritten, {}
            self._write(run, waiting, action_id=action_id)
        if action_id and not (run.hooked and self._heard_before(action_id, run.last)):
            run.last = action_id

    def _heard_before(self, first: str, second: str | None) -> bool:
        """Hooks hear of parallel calls in any order, and a message follows the one that they heard last."""
        starts = [event for one in (first, second) if one for event in self._batch.stream(one)[:1]]
        heard = [one.position or 0 for one in starts if isinstance(one, ActionStarted) and one.provenance != "imported"]
        return len(heard) == 2 and heard[0] < heard[1]

    def _write(
        self,
        run: OpenRun,
        waiting: dict[str, Unwritten],
        cause: str | None = None,
        whole: str = "",
        action_id: str | None = None,
    ) -> None:
        """`cause` is one that was just made of these texts, and `whole` its summary."""
        self._runs.start(run)
        known = {key: place for key, one in waiting.items() if (place := self._known(run, key, one))}
        is_fresh = cause is not None
        if not is_fresh and (len(known) == len(waiting) or not self._runs.may_add(run, None)):
            run.last = next(reversed(known.values()), run.last)
            return
        if action_id and run.causes:
            earlier = self._batch.latest(run.causes[0])
            if isinstance(earlier, CauseRecorded) and earlier.kind == "reasoning":
                cause, whole = earlier.originator_id, earlier.said("summary", "")
        said = {key: one.fact.text for key, one in waiting.items() if isinstance(one.fact, Said)}
        spans = dict(self._spans(said, whole, is_fresh)) if cause else {}
        for key, (fact, _, answers) in waiting.items():
            message = ImportedMessage(key, run.home, fact.role, fact.time, thinking=getattr(fact, "thinking", False))
            if key in spans:
                message = message._replace(said_in=cause, span=None if spans[key] == (0, len(whole)) else spans[key])
            if key not in known:
                if key not in spans:
                    call = action_id if key == next(reversed(said), None) else answers
                    message = self._standing_alone(run, message, fact, call)
                self._batch.message(message)
                run.grew = True
            elif is_fresh and key in spans:
                self._cite(message)
            run.last = known.get(key, key)

    def _cite(self, message: ImportedMessage) -> None:
        """The log had ended with it. Now it proves to be reasoning, which must not read as a second message."""
        first = self._batch.latest(message.originator_id)
        if isinstance(first, MessageRecorded) and first.run_id == message.run_id and first.said_in is None:
            self._batch.message(message, first.originator_version + 1)

    def _standing_alone(
        self, run: OpenRun, message: ImportedMessage, fact: Said | Instructed | Shaped, call: str | None
    ) -> ImportedMessage:
        content: Content | None = None
        if not run.erased:
            content = self._contents.shape(fact) if isinstance(fact, Shaped) else self._contents.message(fact.text)
        # Any other log may be a later piece of its session.
        opens = isinstance(fact, Instructed) or run.session.run_id is not None
        follows = run.last or (run.home if opens else None)
        calls = (call,) if call else None
        return message._replace(calls=calls, follows=follows, shaping=isinstance(fact, Shaped), content=content)

    def _spans(self, said: dict[str, str], whole: str, is_fresh: bool) -> Iterator[tuple[str, tuple[int, int]]]:
        """Where each text stands in the summary, which has lost its secrets."""
        at = 0
        for key, text in said.items():
            if (start := whole.find(text, at)) < 0:
                start = whole.find(text := self._contents.text(text), at)
            if start >= 0:
                yield key, (start, at := start + len(text))
            elif is_fresh:  # Its secret shows only beside the others, so it must not be stored by itself.
                yield key, (at, len(whole))

    def _known(self, run: OpenRun, key: str, waiting: Unwritten) -> str | None:
        """The message that has this one on record, if any has."""
        batch, fact = self._batch, waiting.fact
        if batch.version(key):
            return (run.hooked and batch.subject(key)) or key
        origin = run.session.forked_from
        if origin and batch.version(copied := batch.key(identity.of_message(origin, fact, waiting.repeat))):
            if self._runs.may_add(run, None):
                batch.claim(key, copied)  # For a fork of this fork.
            return copied
        if run.hooked and isinstance(fact, Said) and not fact.thinking:
            matches = batch.key(identity.of_answers(run.hooked.source, fact.text))
            if batch.version(early := batch.key(identity.of_early_answer(matches, count := batch.version(matches)))):
                batch.claim(key, early)
                batch.claim(matches, key, count + 1)
                return early
        return None
