"""An action's life, told in words, with no database. Each command is one of the domain's decisions."""

from itertools import count

from ledger._domain import action as actions
from ledger._domain import admission
from ledger._domain.action import Action, ActionStarted
from ledger._domain.admission import Attempt, Key, Standing
from ledger._domain.claims import KeyClaimed, Marks
from ledger._domain.invocation import Ruling
from ledger._domain.result import CANCELLED, Failure, Outcome
from ledger._domain.run import RUN_CANCELLED, RUN_FINISHED
from ledger._domain.times import shifted

NOON = "2026-01-01T12:00:00.000000Z"
MARKS, OTHER_MARKS = Marks("meant", "given"), Marks("meant otherwise", "given otherwise")
_FAULT = Failure("execution_failed", "", "tool")
OUTCOMES = {
    "succeeds": Outcome("succeeded", "applied"),
    "fails harmlessly": Outcome("failed", "none", _FAULT),
    "fails": Outcome("failed", "unknown", _FAULT),
    "fails after its effect": Outcome("failed", "applied", _FAULT),
    "times out": Outcome("timed_out", "unknown", Failure("timed_out", "", "timeout"), abandoned=True),
    "is cancelled": Outcome("cancelled", "unknown", CANCELLED, abandoned=True),
}
CLOSED = {"finished": RUN_FINISHED, "cancelled": RUN_CANCELLED}
_ids = count()


class Story:
    def __init__(self, *, run="run", **declared):
        fields = {"tool_id": "pay", "action_class": "write", **declared}
        self.action = Action(ActionStarted(originator_id=f"a{next(_ids)}", timestamp=NOON, run_id=run, **fields))
        self.now, self.events, self.reply = NOON, [], None

    def tell(self, *commands):
        """A command is a method's name, or that with its arguments. Returns the types of the last one's events."""
        before = len(self.events)
        for command in commands:
            before = len(self.events)
            name, *arguments = (command,) if isinstance(command, str) else command
            options = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
            self._record(getattr(self, name)(*arguments, **options))
        return " ".join(event.type for event in self.events[before:])

    def _record(self, events):
        self.events += events
        self.action = actions.after(self.action, events)

    def _admit(self, decide, verdict="allow", *, cap=None, counted=0, closed=None, holder=None, alive=False, **asked):
        ruling = Ruling(verdict, "because", f"d{next(_ids)}", "rule", "digest", max_calls=cap)
        asked = {"marks": MARKS, "idempotent": bool(self.action.started.idempotent), **asked}
        attempt = Attempt(f"i{next(_ids)}", ruling, "host:1:1", 1000, **asked)
        attempts = (*self.action.attempts, *(holder.action.attempts if holder else ()))
        living = frozenset(attempt.id for attempt in attempts if alive)
        standing = Standing(CLOSED.get(closed), (), holder.key if holder else self.key, counted, living)
        events, self.reply, _ = decide(self.action, self.now, attempt, standing)
        return events

    @property
    def key(self):
        claims = [event for event in self.events if isinstance(event, KeyClaimed)]
        version = claims[-1].originator_version if claims else 0
        return (
            Key(version, claims[-1], self.action)
            if claims and admission.holds_key(self.action, self.now)
            else Key(version)
        )

    def begin(self, *verdict, **options):
        return self._admit(admission.begin, *verdict, **options)

    def retry(self, *verdict, **options):
        return self._admit(admission.retry, *verdict, **options)

    def resume(self, *verdict, **options):
        return self._admit(admission.resume, *verdict, **options)

    def review(self, closed=None):
        events, self.reply, _ = admission.review(self.action, self.now, "d", Standing(CLOSED.get(closed)))
        return events

    def it(self, how, *, retry=False, attempt=-1):
        invocation_id = self.action.attempts[attempt].id if self.action.attempts else None
        return actions.settle(self.action, invocation_id, self.now, OUTCOMES[how], None, retry)

    def late(self, how, *, attempt=-1):
        return actions.settle_late(self.action, self.action.attempts[attempt].id, self.now, OUTCOMES[how], None)

    def approve(self, by="a person"):
        return actions.approve(self.action, self.now, by, ["the agent"], None)

    def reject(self):
        return actions.reject(self.action, self.now, "d", None)

    def refuse(self):
        return actions.refuse(self.action, self.now, CANCELLED)

    def cancel(self):
        return actions.cancel(self.action, self.now, RUN_CANCELLED)

    def resolve(self, effect):
        return actions.resolve(self.action, self.now, effect, None)

    def end(self, how):
        return [actions.end(self.action, self.now, OUTCOMES[how])]

    def wait(self, seconds):
        self.now = shifted(self.now, seconds)
        return []

    @property
    def said(self):
        """The last reply in a word or two."""
        if isinstance(self.reply, Action):
            return "go"
        error = getattr(self.reply, "error", None)
        return (error.reason or error.code) if error else getattr(self.reply, "status", type(self.reply).__name__)
