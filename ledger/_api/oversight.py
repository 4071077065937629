"""What people do to recorded calls and runs, from any process: approve, reject, resolve, cancel, evaluate."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from ledger import _clock as clock
from ledger._api.causes import checked_score
from ledger._domain import approval
from ledger._domain.arguments import required_text
from ledger._domain.call import Call, fold_calls
from ledger._domain.causes import CauseRecorded, EvaluationRecorded
from ledger._domain.event import Event, RunEvent
from ledger._domain.invocation import ToolCancelled
from ledger._domain.run import CancelRequested, cancellation_id
from ledger._domain.text import label
from ledger._errors import ConfigurationError, ConflictError, UnknownIdError
from ledger._executor import doubts
from ledger._executor.draft import Draft
from ledger._executor.intent import ids_of
from ledger._executor.scope import RUN_CANCELLED
from ledger._executor.services import Services


class Oversight:
    """Each raises `IllegalTransitionError` if the record forbids it, as when a rival came first. `by` is asserted."""

    _services: Services

    def approve(self, action_id: str, *, by: str, reason: str | None = None) -> None:
        """Let a pending call run once, with the input that it asked with. `resume` then runs it."""
        content = self._signed(by, message=reason)

        def decide(call: Call) -> list[Event]:
            agents = [run.started.agent for run in self._services.store.lineage(call.run_id)]
            return approval.approve(call, clock.now(), label(by.strip()), agents, content)

        self._amend(action_id, decide)

    def reject(self, action_id: str, *, by: str, reason: str | None = None) -> None:
        content = self._signed(by, message=reason or "the request was rejected")
        self._amend(action_id, lambda call: approval.reject(call, clock.now(), clock.new_id(), content))

    def resolve(self, action_id: str, *, effect: Literal["applied", "none"], by: str, evidence: Any = None) -> None:
        """Say what an unknown effect turned out to be. The recorded status stays as it is."""
        if effect not in ("applied", "none"):
            raise ConfigurationError(f"effect must be 'applied' or 'none', not {effect!r}")
        content = self._signed(by, evidence=evidence)
        self._amend(action_id, lambda call: doubts.resolution(call, clock.now(), effect, content))

    def cancel(self, run_id: str, *, by: str | None = None, reason: str | None = None) -> None:
        """Stop a run and its children: new calls are refused, waiting ones end, and running ones get the signal."""
        services = self._services
        services.store.run(run_id)
        request = CancelRequested(
            originator_id=cancellation_id(run_id),
            timestamp=clock.now(),
            run_id=run_id,
            content=services.redaction.content(by=by, reason=reason),
        )
        with suppress(ConflictError):  # It was already cancelled.
            services.journal.append([request])
        for member in services.store.family(run_id):
            for call in fold_calls(services.store.run_events(member, content=False)).values():
                if _cancel_waiting(call):
                    self._amend(call.id, _cancel_waiting)

    def evaluate(
        self,
        judged: Any,
        /,
        *,
        by: str,
        score: float | None = None,
        note: str | None = None,
        attributed_to: Any = None,
    ) -> str:
        """Attach a score or a note to a run or an action. `attributed_to` is the cause to blame for a missed goal."""
        services, (subject_id,) = self._services, ids_of([judged], "evaluate")
        first = next(iter(services.store.stream(subject_id)), None)
        if not isinstance(first, RunEvent) or first.type not in ("run.started", "action.started"):
            raise UnknownIdError(f"there is no run or action with the id {subject_id!r}")
        blamed = None if attributed_to is None else ids_of([attributed_to], "attributed_to")[0]
        if blamed:
            cause = next(iter(services.store.stream(blamed)), None)
            if not isinstance(cause, CauseRecorded) or cause.kind == "goal":
                raise ConfigurationError("attributed_to must be a reasoning, decision, behavior or plan step")
        elif score is None and note is None:
            raise ConfigurationError("an evaluation needs a score, a note or attributed_to")
        event = EvaluationRecorded(
            originator_id=clock.new_id(),
            timestamp=clock.now(),
            run_id=first.run_id,
            action_id=subject_id if first.type == "action.started" else None,
            score=checked_score(score),
            attributed_to=blamed,
            content=services.redaction.content(evaluator=required_text(by, "by"), note=note),
        )
        services.journal.append([event])
        return event.originator_id

    def _signed(self, by: str, **said: object) -> dict[str, Any]:
        return self._services.redaction.content(by=required_text(by, "by"), **said) or {}

    def _amend(self, action_id: str, decide: Callable[[Call], list[Event]]) -> None:
        # After a conflict the call reads differently, and `decide` refuses with the reason.
        while events := decide(self._services.store.call(action_id)):
            with suppress(ConflictError):
                self._services.journal.append(events)
                return


def _cancel_waiting(call: Call) -> list[Event]:
    draft = Draft(call)
    if call.status(draft.now) == "pending" and not call.started.compensates:
        failure = RUN_CANCELLED
        content = {"message": failure.message}
        draft.add(ToolCancelled, effect="none", error_code=failure.code, layer=failure.layer, content=content)
        draft.end("cancelled", failure)
    return draft.events
