"""The Action aggregate: one thing that an agent set out to do, with its attempts if it has a tool.

Its events, its state, and the decisions that it makes alone. Whether an attempt may start also depends on the run,
a key, a cap and limits, so that is in `admission`. The gate and every reader judge a call by this one state.
"""

from collections.abc import Collection, Iterable
from typing import Any, Literal, NamedTuple

from ledger._domain import deciders, invocation
from ledger._domain.actors import By, is_among, name_of
from ledger._domain.deciders import DeciderNamed
from ledger._domain.event import Content, Event, RunEvent, unchecked
from ledger._domain.ids import derived_id
from ledger._domain.invocation import (
    GRACE_SECONDS,
    Charge,
    Invocation,
    Ruling,
    ToolEscalated,
    ToolEvent,
    ToolRequested,
    denial_of,
)
from ledger._domain.measurement import UNDO, Confinement, Found
from ledger._domain.result import ActionClass, Effect, Ending, Failure, Layer, Outcome, Provenance, Result, Status
from ledger._domain.run import Reach
from ledger._domain.text import label
from ledger._domain.times import shifted
from ledger._errors import IllegalTransitionError, NotPermittedError

EXPIRED = "approval_expired"
RUNNER_DIED = "runner_died"
UNHEARD = Failure("cancelled", "the server's answer did not reach the agent in time, so nothing ran", "cancellation")
SILENCE_SECONDS = 24 * 3600
"""How long what has no deadline, a run or an action without a tool, may say nothing and still read as running."""


class ActionEvent(RunEvent):
    tool_id: str | None = None
    """None for an action that needs no tool; empty if a call named none."""

    @property
    def action_id(self) -> str:
        return self.originator_id


class ActionStarted(ActionEvent):
    """Content: `description`, `input` (as given), `arguments` (as validated, if they differ), `targets` (a list),
    `redacted` (true if secrets were removed), `input_preview` (for an input that could not be stored),
    `idempotency_key`, `cwd`, `files` (that a command seems to change), `sandbox` (its `write`, `read` and `hide`),
    and for an import `source`.
    """

    type: Literal["action.started"] = "action.started"
    provenance: Provenance = "enforced"
    observe_only: bool | None = None
    """The call went ahead whatever the policy said."""
    action_class: ActionClass | None = None
    judged_as: ActionClass | None = None
    """The class that the policy saw, if it was another."""
    surface: str | None = None
    server: str | None = None
    inferred: tuple[str, ...] | None = None
    """The traits of a shell command, as its text suggests. No policy or limit is told of them."""
    idempotent: bool | None = None
    sandbox: Confinement | None = None
    """Its tool runs in this, or not at all."""
    tool_digest: str | None = None
    """Set when the tool is not as `run.started` offered it."""
    causes: tuple[str, ...] | None = None
    depends_on: tuple[str, ...] | None = None
    key_id: str | None = None
    """The stream of its idempotency key."""
    compensates: str | None = None
    """The action that this one undoes."""
    tool_call_id: str | None = None
    source_key: str | None = None
    """A derived id by which an adapter or importer finds this action again."""
    trace_id: str | None = None
    span_id: str | None = None


class ActionCompleted(ActionEvent):
    """Content, only for an action without a tool: as for `tool.succeeded`."""

    type: Literal["action.completed"] = "action.completed"
    originator_version: int = 2
    duration_us: int | None = None


class ActionFailed(ActionEvent):
    """Content, only where no invocation holds it: `message`."""

    type: Literal["action.failed"] = "action.failed"
    originator_version: int = 2
    status: Literal["failed", "denied", "timed_out", "cancelled"] = "failed"
    error_code: str
    layer: Layer
    duration_us: int | None = None


_ENDINGS = (ActionCompleted, ActionFailed)
action_started, _completed, _requested = unchecked(ActionStarted), unchecked(ActionCompleted), unchecked(ToolRequested)


class Action(NamedTuple):
    started: ActionStarted
    attempts: tuple[Invocation, ...] = ()
    ended: ActionCompleted | ActionFailed | None = None

    @property
    def id(self) -> str:
        return self.started.originator_id

    @property
    def run_id(self) -> str:
        return self.started.run_id

    @property
    def latest(self) -> Invocation | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def arguments(self) -> Any:
        """The input as the policy and the tool saw it, less its secrets."""
        return self.started.said("arguments", self.started.said("input"))

    @property
    def reach(self) -> Reach:
        """When it is resumed."""
        return "cancelled" if self.started.compensates else "finished"

    @property
    def ran(self) -> bool:
        return any(attempt.started for attempt in self.attempts)

    @property
    def charges(self) -> tuple[Charge, ...]:
        """Against limits, as the last attempt that started names them."""
        for attempt in reversed(self.attempts):
            if attempt.started:
                return attempt.started.charges or ()
        return ()

    @property
    def asked(self) -> bool:
        return any(attempt.escalated for attempt in self.attempts)

    @property
    def waiting(self) -> bool:
        """For an answer, or to be resumed after one. The request may have expired."""
        return bool(self.attempts) and self.attempts[-1].waiting

    @property
    def idle(self) -> bool:
        """It has not ended, and no tool is running for it: it waits, or is between two attempts."""
        return not self.ended and bool(self.attempts) and (self.waiting or self.attempts[-1].over)

    def begun_by(self, request_id: str | None) -> Invocation | None:
        started = (attempt for attempt in self.attempts if attempt.started and attempt.started.request_id == request_id)
        return next(started, None) if request_id else None

    def awaits_approval(self, now: str) -> bool:
        return self.status(now) == "pending" and self.attempts[-1].awaits_approval

    def approved(self, now: str) -> bool:
        """A person has let it run, and that still stands."""
        if self.waiting:
            return not (self.attempts[-1].awaits_approval or self.attempts[-1].expired(now))
        return bool(self.attempts) and self.unspent_approval(now) is not None

    def unspent_approval(self, now: str) -> ToolEscalated | None:
        """The request whose approval still stands, because each attempt since died and was found to have no effect."""
        for attempt in () if self.ended else reversed(self.attempts):
            if not attempt.died or attempt.effect != "none":
                break
            if (asked := attempt.escalated) and attempt.approved:
                return asked if asked.expires_at and now < asked.expires_at else None
        return None

    @property
    def decision(self) -> Literal["allowed", "denied", "escalated"] | None:
        """What the policy said of the latest attempt. A call that needed approval stays `escalated` once it runs."""
        if (latest := self.latest) is None:
            return None
        return (
            "denied" if latest.denied else "escalated" if latest.escalated else "allowed" if latest.authorized else None
        )

    @property
    def replay_of(self) -> str | None:
        return self.latest.replayed.replay_of if self.latest and self.latest.replayed else None

    @property
    def same_as(self) -> str | None:
        """The action that counts for this call, if it is another."""
        return self.latest.linked.same_as if self.latest and self.latest.linked else None

    @property
    def corrected(self) -> bool:
        """Its own last event is then outdated."""
        return bool(self.attempts) and self.attempts[-1].corrected is not None

    def status(self, now: str) -> Status:
        if self.ended and not self.corrected:
            return self.ended.status if isinstance(self.ended, ActionFailed) else "succeeded"
        if self.latest:
            return self.latest.status(now)
        return "running" if now <= shifted(self.started.timestamp, SILENCE_SECONDS) else "unknown"

    @property
    def effect(self) -> Effect:
        looks = "looks" in (self.started.inferred or ()) and not any(one.changed_files for one in self.attempts)
        return "none" if looks else self.declared_effect

    @property
    def declared_effect(self) -> Effect:
        """With nothing inferred. Limits and policies go by this."""
        return effect_of(self.started.action_class, [attempt.effect for attempt in self.attempts])

    @property
    def explained(self) -> bool:
        """An unknown effect needs no person here: the agent saw how the call ended, or another record has the call."""
        unknown = [attempt for attempt in self.attempts if attempt.effect == "unknown"]
        return bool(self.same_as or (unknown and all(attempt.outcome and attempt.outcome.seen for attempt in unknown)))

    def in_doubt(self, now: str) -> bool:
        return is_in_doubt(self.status(now), self.effect) and not self.explained

    @property
    def answer(self) -> Event | None:
        """The event whose content holds the output, if there is one."""
        return self.latest.late or self.latest.outcome if self.latest else self.ended

    def failure(self, now: str) -> Failure | None:
        """Why it did not succeed, if it is known that it did not."""
        latest, ended = self.latest, None if self.corrected else self.ended
        # An action can be refused after its last attempt, and then only its own event says why.
        if latest and not (isinstance(ended, ActionFailed) and (ended.content or ended.erased)):
            if latest.expired(now):
                return Failure("authorization_denied", "the approval expired", "authorization", reason=EXPIRED)
            if latest.denied:
                return denial_of(latest.denied)
            if (outcome := latest.outcome) and outcome.ending != "succeeded":
                code = outcome.error_code or "execution_failed"
                return Failure(code, outcome.said("message", ""), outcome.layer or "tool")
        if isinstance(ended, ActionFailed):
            return Failure(ended.error_code, ended.said("message", ""), ended.layer)
        return None

    def result(self, status: Status, failure: Failure | None = None, effect: Effect | None = None) -> Result:
        """For the caller whose command has just brought this about."""
        invocation_id = self.attempts[-1].id if self.attempts else None
        effect = effect or self.effect
        return Result(status=status, effect=effect, action_id=self.id, invocation_id=invocation_id, error=failure)

    def result_of(self, invocation_id: str | None, outcome: Outcome) -> Result:
        """For the caller who ran this attempt. What it saw stands, whatever someone resolved meanwhile."""
        effects = [one.as_measured(outcome.effect) if one.id == invocation_id else one.effect for one in self.attempts]
        return Result(
            status=outcome.status,
            effect=effect_of(self.started.action_class, effects),
            action_id=self.started.originator_id,
            invocation_id=invocation_id,
            error=outcome.failure,
        )

    def recorded_result(self, now: str, dead: Collection[str] = ()) -> Result:
        """For someone who asks again. `dead` are attempts whose processes are known to be gone."""
        status, failure, answer, latest = self.status(now), self.failure(now), self.answer, self.latest
        confirmed = latest is not None and latest.resolved is not None and self.effect == "applied"
        if confirmed or (latest and latest.late and latest.late.status == "succeeded"):
            # The record keeps its status. The caller's question is whether the work is done, and it is.
            status, failure = "succeeded", None
        elif status == "running":
            status, failure = "failed", still_running(self, dead)
        elif status == "unknown":
            what = "had no effect" if self.effect == "none" else "had changed files by then"
            crashed = Failure("execution_failed", f"action {self.id} was interrupted, and {what}", "tool")
            status, failure = "failed", still_in_doubt(self) if self.effect == "unknown" else crashed
        return Result(
            status=status,
            effect=self.effect,
            action_id=self.id,
            invocation_id=latest.id if latest else None,
            output=answer.said("output") if answer and status == "succeeded" else None,
            error=failure,
            replayed=answer is not None or confirmed or self.replay_of is not None,
            output_redacted=bool(answer and (answer.erased or answer.said("redacted") or answer.said("truncated"))),
        )


def effect_of(action_class: ActionClass | None, effects: Collection[Effect]) -> Effect:
    """Over several attempts. A read has none, and a tool of no declared class counts as a write."""
    if action_class == "read":
        return "none"
    return "applied" if "applied" in effects else "unknown" if "unknown" in effects else "none"


def is_in_doubt(status: Status, effect: Effect) -> bool:
    """It is over, and nobody knows whether it changed anything."""
    return effect == "unknown" and status != "running"


def may_repeat(effect: Effect, idempotent: bool | None) -> bool:
    """Whether running a tool again cannot double what it did."""
    return effect == "none" or (effect == "unknown" and bool(idempotent))


def still_running(action: Action, dead: Collection[str] = ()) -> Failure:
    """A call whose process has died is a doubt only after its deadline, since its request may still be under way."""
    latest = action.latest
    if latest and latest.id in dead and latest.started and latest.started.deadline:
        message = (
            f"the process that ran action {action.id} died before it reported, so the effect is unknown; "
            f"a person can settle that from {shifted(latest.started.deadline, GRACE_SECONDS)}"
        )
        return Failure("in_progress", message, "actionability", reason=RUNNER_DIED)
    return Failure("in_progress", f"action {action.id} is still running", "actionability")


def still_in_doubt(action: Action) -> Failure:
    cause = "" if action.answer else ", because it was cut off before it reported"
    message = f"the effect of action {action.id} is unknown{cause}; a person must settle it with `ledger resolve` first"
    return Failure("in_doubt", message, "actionability")


def evolve(action: Action, event: Event) -> Action:
    """Events that are not the action's, such as the claims in the same commit, change nothing."""
    if isinstance(event, ToolEvent):
        known = None
        for attempt in action.attempts:
            known = attempt if attempt.id == event.originator_id else known
        return with_attempt(action, invocation.evolve(known, event))
    if type(event) is DeciderNamed:
        return action._replace(attempts=tuple(deciders.evolve(attempt, event) for attempt in action.attempts))
    return Action(action.started, action.attempts, event) if isinstance(event, _ENDINGS) else action


def with_attempt(action: Action, attempt: Invocation) -> Action:
    """The action with this attempt added, or brought up to date."""
    started, attempts, ended = action
    for place, known in enumerate(attempts):
        if known.id == attempt.id:
            return Action(started, (*attempts[:place], attempt, *attempts[place + 1 :]), ended)
    return Action(started, (*attempts, attempt), ended)


def after(action: Action, events: Iterable[Event]) -> Action:
    for event in events:
        action = evolve(action, event)
    return action


def fold_actions(events: Iterable[Event]) -> dict[str, Action]:
    """The actions among these events, by id, in the order that they started."""
    actions: dict[str, Action] = {}
    for event in events:
        if type(event) is ActionStarted:
            actions[event.originator_id] = Action(event)
        elif isinstance(event, (ToolEvent, ActionEvent, DeciderNamed)) and (action := actions.get(event.action_id)):
            actions[event.action_id] = evolve(action, event)
    return actions


def request(action: Action, now: str, invocation_id: str) -> ToolRequested:
    """Open another attempt."""
    started, attempts, ended = action
    if ended or attempts:
        _require_pause(action)
    return _requested(
        # Any process may follow up a dead attempt, so rivals must meet in the stream of the next one.
        originator_id=derived_id("attempt", attempts[-1].id) if attempts and attempts[-1].died else invocation_id,
        timestamp=now,
        source_time=started.source_time,
        run_id=started.run_id,
        action_id=started.originator_id,
        tool_id=started.tool_id or "",
        attempt=len(attempts) + 1,
        provenance=started.provenance,
    )


def _require_pause(action: Action) -> None:
    if action.ended:
        raise IllegalTransitionError(f"action {action.id} has ended")
    if not (action.attempts[-1].over or action.attempts[-1].died):
        raise IllegalTransitionError(f"action {action.id} has an open attempt")


def end(action: Action, now: str, outcome: Outcome, content: Content | None = None) -> ActionCompleted | ActionFailed:
    """The action's last event. An action with a tool succeeds if, and only if, its last attempt did."""
    started, attempts, ended = action
    if ended or attempts:
        _require_pause(action)
    status, failure = outcome.status, outcome.failure
    attempt = attempts[-1].status(now) if attempts else None
    if started.tool_id is not None and (status == "succeeded") != (attempt == "succeeded"):
        raise IllegalTransitionError(f"action {action.id} cannot end as {status}: its last attempt is {attempt}")
    # An attempt holds its own duration. A log's is that of the whole call.
    duration_us = outcome.duration_us if not attempts or started.provenance == "imported" else None
    if status == "succeeded":
        return _completed(
            originator_id=started.originator_id,
            timestamp=now,
            source_time=outcome.source_time,
            run_id=started.run_id,
            tool_id=started.tool_id,
            duration_us=duration_us,
            content=content,
        )
    if failure is None:
        raise IllegalTransitionError(f"action {action.id} cannot end as {status} without a cause")
    return ActionFailed(
        originator_id=started.originator_id,
        timestamp=now,
        source_time=outcome.source_time,
        run_id=started.run_id,
        tool_id=started.tool_id,
        status=status,
        error_code=failure.code,
        layer=failure.layer,
        duration_us=duration_us,
        content=content,
    )


def settle(
    action: Action, invocation_id: str | None, now: str, outcome: Outcome, content: Content | None, retry: bool = False
) -> list[Event]:
    """Record how the body ended. Telling it twice adds nothing.

    With `retry`, a failure leaves the action open for another attempt, if that cannot repeat an effect.
    """
    if invocation_id is None:
        return [] if action.ended else [end(action, now, outcome, content)]
    attempt = _attempt(action, invocation_id)
    if attempt.over:
        return []
    told: Event
    if outcome.status == "denied":  # Only a source can say so, of a call that it was to run.
        reason = outcome.failure.reason if outcome.failure else None
        told = invocation.deny(attempt, now, Ruling("deny", reason or "denied"), content, outcome.source_time)
    else:
        told = invocation.conclude(attempt, now, _as_declared(action, outcome), content)
    action = with_attempt(action, invocation.evolve(attempt, told))
    # A runner that was taken for dead reports on an attempt that another has followed up, or that was given up.
    if action.ended or attempt.id != action.attempts[-1].id:
        return [told]
    if retry and outcome.status in ("failed", "timed_out") and may_repeat(action.effect, action.started.idempotent):
        return [told]
    return [told, end(action, now, outcome)]


def settle_late(action: Action, invocation_id: str, now: str, outcome: Outcome, content: Content | None) -> list[Event]:
    """Record how a body ended after its caller had stopped waiting. That changes the effect, never the status."""
    attempt = _attempt(action, invocation_id)
    return [] if attempt.late else [invocation.conclude_late(attempt, now, _as_declared(action, outcome), content)]


def abandon(action: Action, now: str, request_id: str | None) -> list[Event]:
    """End what this request began, with no effect: its sender never heard that it could go ahead."""
    attempt = action.begun_by(request_id)
    if attempt is None and action.started.tool_id is not None:
        return []
    outcome = Outcome("cancelled", "none", UNHEARD)
    return settle(action, attempt.id if attempt else None, now, outcome, {"message": UNHEARD.message})


def correct(action: Action, now: str, outcome: Outcome | None, content: Content | None) -> list[Event]:
    """Replace a source's outcome with a truer reading, if that differs. Our own refusals are no source's to correct."""
    attempt = action.attempts[-1]
    outcome = outcome and _as_declared(action, outcome)
    status, effect = (outcome.status, outcome.effect) if outcome else ("unknown", "unknown")
    told = attempt.outcome.effect if attempt.outcome else "none" if attempt.denied else "unknown"
    if (status, effect) == (attempt.status(now), told) or not attempt.admits(invocation.ToolCorrected):
        return []
    if effect == "none" != told and action.started.provenance == "observed":
        return []  # A hook saw it run.
    return [invocation.correct(attempt, now, outcome, content)]


def link(action: Action, now: str, same_as: str) -> list[Event]:
    """Say that another action counts for this call. The first such word stands."""
    attempt = action.latest
    if attempt is None or same_as == action.id or not attempt.admits(invocation.ToolLinked):
        return []
    return [invocation.link(attempt, now, same_as)]


def measure(
    action: Action, invocation_id: str, now: str, part: int, found: Found | None, late: bool, content: Content | None
) -> list[Event]:
    """Record one part of what a comparison of folders found. Telling it twice adds nothing."""
    attempt = _attempt(action, invocation_id)
    if attempt.measured and attempt.measured.part >= part:
        return []
    found = None if was_turned_down(action, invocation_id) else found
    confined = action.started.sandbox == "offline" or action.started.tool_id == UNDO
    return [invocation.measure(attempt, now, part, found, confined, late, content)]


def was_turned_down(action: Action, invocation_id: str) -> bool:
    """We let it start, but its agent then did not run it. What changed meanwhile is nobody's."""
    attempt = _attempt(action, invocation_id)
    by_its_agent = attempt.started is not None and attempt.started.runner is None
    return by_its_agent and bool(attempt.denied or (attempt.outcome and attempt.outcome.effect == "none"))


def _attempt(action: Action, invocation_id: str) -> Invocation:
    for attempt in action.attempts:
        if attempt.id == invocation_id:
            return attempt
    raise IllegalTransitionError(f"action {action.id} has no attempt {invocation_id}")


def _as_declared(action: Action, outcome: Outcome) -> Outcome:
    effect = effect_of(action.started.action_class, [outcome.effect])
    return outcome if effect == outcome.effect else outcome._replace(effect=effect)


def refuse(action: Action, now: str, failure: Failure) -> list[Event]:
    """End the action here, with nothing more run."""
    status: Ending = "cancelled" if failure.layer == "cancellation" else "failed"
    events: list[Event] = []
    if action.waiting:
        events.append(invocation.conclude(action.attempts[-1], now, Outcome("cancelled", "none", failure), None))
    return [*events, end(after(action, events), now, Outcome(status, "none", failure), {"message": failure.message})]


def cancel(action: Action, now: str, failure: Failure) -> list[Event]:
    """End a waiting call along with its run. A compensation goes on, since it cleans up after the run."""
    if action.status(now) != "pending" or action.started.compensates:
        return []
    outcome = Outcome("cancelled", "none", failure)
    return settle(action, action.attempts[-1].id, now, outcome, {"message": failure.message})


def deny(action: Action, now: str, ruling: Ruling, content: Content | None) -> list[Event]:
    """Deny the open attempt, and so fail the action."""
    denied = invocation.deny(action.attempts[-1], now, ruling, content)
    return [denied, end(evolve(action, denied), now, Outcome("denied", "none", denial_of(denied)))]


def approve(action: Action, now: str, by: By, agents: Collection[str], content: Content | None) -> list[Event]:
    """`agents` are those of the call's run and its ancestors, who may not approve their own work."""
    name = label(name_of(by).strip())
    if name.casefold() in {agent.strip().casefold() for agent in agents}:
        raise IllegalTransitionError(
            f"{name!r} is the agent of this run or of an ancestor, and cannot approve its calls"
        )
    attempt = _unanswered(action, now, "approve")
    for approvers in attempt.escalated.said("approvers", ()) if attempt.escalated else ():
        if not is_among(by, approvers):
            raise NotPermittedError(
                f"{name!r} may not approve action {action.id}; its rule names {', '.join(approvers)}"
            )
    return [invocation.approve(attempt, now, content)]


def reject(action: Action, now: str, decision_id: str, content: Content | None) -> list[Event]:
    _unanswered(action, now, "reject")
    return withdraw(action, now, decision_id, "rejected", content)


def withdraw(action: Action, now: str, decision_id: str, reason: str, content: Content | None = None) -> list[Event]:
    """Deny a waiting call, whether approved or not, under the rule that asked for it."""
    if not action.waiting or (asked := action.attempts[-1].escalated) is None:
        raise IllegalTransitionError(f"action {action.id} is not waiting for approval")
    return deny(action, now, Ruling("deny", reason, decision_id, asked.rule, asked.policy_digest), content)


def _unanswered(action: Action, now: str, verb: str) -> Invocation:
    if not action.waiting:
        problem = f"it is not waiting for approval (its status is {action.status(now)})"
    elif action.attempts[-1].expired(now):
        problem = "the request has expired"
    elif action.attempts[-1].approved:
        problem = "it is already approved"
    else:
        return action.attempts[-1]
    raise IllegalTransitionError(f"cannot {verb} action {action.id}: {problem}")


def resolve(
    action: Action, now: str, effect: Literal["applied", "none"], content: Content | None, attempts: int | None = None
) -> list[Event]:
    """Say what an unknown effect turned out to be. `attempts` is how many the action had when that was found out."""
    if attempts is not None and attempts != len(action.attempts):
        raise IllegalTransitionError(f"cannot resolve action {action.id}: it has been tried again since")
    if not is_in_doubt(action.status(now), action.declared_effect):
        why, started = f"its effect is known to be {action.declared_effect!r}", action.latest and action.latest.started
        if action.status(now) == "running":
            until = (
                f", or may be until {shifted(started.deadline, GRACE_SECONDS)}" if started and started.deadline else ""
            )
            why = f"it is still running{until}"
        raise IllegalTransitionError(f"cannot resolve action {action.id}: {why}")
    unknown = (attempt for attempt in action.attempts if attempt.effect == "unknown")
    return [invocation.resolve(attempt, now, effect, content) for attempt in unknown]
