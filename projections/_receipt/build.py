"""A run's receipt."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import NamedTuple

from ledger import _clock as clock
from ledger._domain.action import ActionStarted
from ledger._domain.event import Event
from ledger._domain.ids import derived_id
from ledger._domain.run import RunStarted
from ledger._errors import LedgerError
from ledger._store import Store
from ledger._store.search import decoded
from projections._cost import responses, total, usage_of
from projections._history.claims import doubted_claims
from projections._history.conversation import closing_answer
from projections._history.fold import History, load, said, text
from projections._history.measured import earlier_than, outermost, undone_in
from projections._history.people import actor_of, authenticated
from projections._query import ids
from projections._query.ids import RunId
from projections._query.served import served
from projections._query.source import Source, opened
from projections._receipt.calls import tool_calls
from projections._receipt.changes import state_changes
from projections._receipt.model import (
    Agent,
    Artifact,
    ChangedTool,
    Check,
    DoubtedClaim,
    GoalOutcome,
    Intervention,
    Outcome,
    PlainAction,
    Task,
)
from projections._receipt.recovery import recovery
from projections._receipt.view import Receipt
from projections._receipt.words import INTERVENTIONS, notice_of

Digests = dict[str, tuple[str, str]]
"""For each tool id, its digest and the run in which it had it."""

_DEEPEST = 200
"""Beyond about this, neither Python's stack nor a JSON reader's holds the nesting."""
_ANSWER_LENGTH = 500
_RUNS_LOOKED_BACK = 10
_EVENTS_LOOKED_BACK = 1000


class _Shared(NamedTuple):
    """What is worked out once for a whole family."""

    digests: Callable[[History], Digests]
    undone: dict[str, str]
    earlier_changes: set[str]


@served
def receipt(source: Source, run: RunId) -> Receipt:
    """The receipt of a run, with those of its children. The id may be a short form, or `last`."""
    with opened(source) as store:
        return read_receipt(store, load(store, ids.resolve(store, run, "run")), clock.now())


def read_receipt(store: Store, history: History, now: str) -> Receipt:
    """With what lies outside the run: its agent's earlier tools, and the undos of its ancestors."""
    undone = undone_in(outermost(store, history), now)
    return _build(history, now, _Shared(partial(_earlier_digests, store), undone, earlier_than(history)), 0)


def build(history: History, now: str) -> Receipt:
    """Pure, so `changed_tools` has only what changed during the run."""
    return _build(history, now, _Shared(lambda _: {}, undone_in(history, now), earlier_than(history)), 0)


def _build(history: History, now: str, shared: _Shared, depth: int) -> Receipt:
    if depth > _DEEPEST:
        raise LedgerError(
            f"a receipt holds {_DEEPEST} levels of child runs, and run {history.id} lies deeper; "
            "ask for the receipt of a later run, or for the chain"
        )
    started, finished, status = history.started, history.finished, history.status(now)
    rows = tool_calls(history, now)
    children = [_build(child, now, shared, depth + 1) for child in history.children]
    ran = [call.started for call in history.tool_calls if (call.ran or call.corrected) and call.decision != "denied"]
    surfaces, checks = {call.surface for call in ran if call.surface}, checks_of(history)
    inferred = {"network" for call in ran if "network" in (call.inferred or ())} - surfaces
    usage, answer = usage_of(responses(history.usage.values())), closing_answer(history)
    return Receipt(
        receipt_id=derived_id("receipt", history.id),
        run_id=history.id,
        parent_run_id=started.parent_run_id,
        parent_action_id=started.parent_action_id,
        agent=Agent(name=started.agent, version=started.agent_version, authenticated=bool(started.authenticated)),
        task=Task(summary=text(started, "task"), scope=said(started, "scope"), key=started.task_key),
        provenance=started.provenance,
        notice=notice_of([started.provenance], rows),
        started_at=history.time(started),
        finished_at=history.time(finished) if finished else None,
        last_heard_at=history.last_heard_at,
        policy_digest=started.policy_digest,
        trace_id=started.trace_id,
        span_id=started.span_id,
        goals=goals_of(history),
        tools=rows,
        actions=_plain_actions(history, now),
        checks=checks,
        state_changes=state_changes(history, rows, shared.undone, shared.earlier_changes),
        earlier_changes=sum(change.originator_id in shared.earlier_changes for change in history.changes),
        surfaces=sorted(surfaces | inferred),
        inferred_surfaces=sorted(inferred),
        artifacts=[
            Artifact(
                artifact_id=artifact.originator_id,
                action_id=artifact.action_id,
                **{key: text(artifact, key) for key in ("name", "uri", "sha256", "media_type")},
            )
            for artifact in history.artifacts
        ],
        changed_tools=_changed_tools(history, shared.digests(history)),
        outcome=Outcome(
            status=status,
            recovery=recovery(history, status, rows, checks, children, now),
            achieved=history.achieved,
            score=history.score,
            message=text(finished, "message"),
        ),
        interventions=[
            Intervention(
                type=event.type,
                by=actor_of(event),
                authenticated=authenticated(event),
                at=event.timestamp,
                action_id=getattr(event, "action_id", None),
            )
            for event in history.events
            if event.type in INTERVENTIONS
        ],
        usage=usage,
        total_usage=total([usage, *(child.total_usage for child in children)]),
        labels=history.labels,
        **{key: history.details.get(key) for key in ("cwd", "branch", "outside_id")},
        closing_answer=answer.text[:_ANSWER_LENGTH] if answer and answer.text else None,
        doubted_claims=claims_of(history),
        children=children,
    )


def goals_of(history: History) -> list[GoalOutcome]:
    return [
        GoalOutcome(
            goal_id=goal_id,
            summary=text(cause, "summary"),
            achieved=judged.achieved if (judged := history.judgements.get(goal_id)) else None,
            score=judged.score if judged else None,
        )
        for goal_id, cause in history.causes.items()
        if cause.kind == "goal"
    ]


def checks_of(history: History) -> list[Check]:
    standing = {check.originator_id for check in history.standing_checks}
    return [
        Check(
            name=text(check, "name") or "",
            status=check.status,
            detail=said(check, "detail"),
            checked_at=history.time(check),
            inferred=bool(check.inferred),
            action_id=call.id if (call := history.source_of(check)) else None,
            superseded=check.originator_id not in standing,
        )
        for check in history.checks
    ]


def claims_of(history: History) -> list[DoubtedClaim]:
    return [
        DoubtedClaim(
            run_id=history.id,
            message_id=answer.event.originator_id,
            said_at=history.time(answer.event),
            words=words,
            problem=problem,
            check=text(check, "name"),
        )
        for answer, words, problem, check in doubted_claims(history)
    ]


def _plain_actions(history: History, now: str) -> list[PlainAction]:
    return [
        PlainAction(
            action_id=call.id,
            description=text(call.started, "description"),
            status=call.status(now),
            error_code=failure.code if (failure := call.failure(now)) else None,
        )
        for call in history.calls.values()
        if call.started.tool_id is None
    ]


def _digests(events: Iterable[Event]) -> Iterable[tuple[str, str]]:
    for event in events:
        if isinstance(event, RunStarted):
            yield from (event.tools or {}).items()
        elif isinstance(event, ActionStarted) and event.tool_id and event.tool_digest:
            yield event.tool_id, event.tool_digest


def _own_digests(history: History) -> Iterable[tuple[str, str]]:
    return _digests([history.started, *(call.started for call in history.calls.values())])


def _changed_tools(history: History, earlier: Digests) -> list[ChangedTool]:
    known, changed = dict(earlier), []
    for name, digest in _own_digests(history):
        before, run_id = known.get(name, (digest, history.id))
        if before != digest:
            changed.append(ChangedTool(name=name, previous_digest=before, digest=digest, previous_run_id=run_id))
        known[name] = digest, history.id
    return changed


def _earlier_digests(store: Store, history: History) -> Digests:
    """Each tool as the agent last had it. A run that did not have the tool must not hide a change."""
    wanted, found = {name for name, _ in _own_digests(history)}, Digests()
    earlier = ids.runs_before(store, history.started.position or 0, agent=history.started.agent)
    for started in islice(earlier, _RUNS_LOOKED_BACK if wanted else 0):
        for name, digest in dict(_digests([started, *_redefinitions(store, started.run_id)])).items():
            found.setdefault(name, (digest, started.run_id))
        if wanted <= found.keys():
            break
    return found


def _redefinitions(store: Store, run_id: str) -> list[Event]:
    """The latest actions of a run whose tool was not as it had offered it. A huge run costs no more than a long one."""
    rows = store.search.rows(positions=store.search.last_filed(run_id, _EVENTS_LOOKED_BACK))
    return list(decoded(row for row in rows if b'"tool_digest"' in row.state))
