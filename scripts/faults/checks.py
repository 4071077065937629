"""What must hold between a settled ledger and the evidence. Each check yields its violations."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import projections
from ledger import StoreError
from ledger import _clock as clock
from ledger._domain.action import Action, fold_actions
from ledger._store import Store
from projections._index.rows import TABLES
from projections._verify import verify
from scripts.faults.evidence import Evidence

Calls = dict[str, Action]
_PASSING = re.compile(
    "disk|File too large|cannot reach|locked by another writer|another process is sealing"
    "|gave no answer|has not taken earlier outcomes"
)


def violations(location: str, evidence: Evidence) -> dict[str, list[str]]:
    """By the promise that they break. It rebuilds the index, so that check comes last."""
    with closing(Store(location, "write")) as store:
        calls = fold_actions(store.read())
        return {
            "no acknowledged call is lost": list(_lost(calls, evidence)),
            "no effect lacks a start record": list(_unrecorded(calls, evidence)),
            "no keyed effect happened twice": list(_repeated(evidence)),
            "every keyed job got done": list(_undone(evidence)),
            "every recorded effect is true": list(_untrue(calls, evidence)),
            "writers met only passing faults": list(_surprises(evidence)),
            "the ledger verifies": list(_unverified(store)),
            "a rebuild equals the live projections": list(_unlike_a_rebuild(store)),
        }


def _lost(calls: Calls, evidence: Evidence) -> Iterator[str]:
    # A replay is answered under the id of the action that it repeats.
    replays = Counter(call.replay_of for call in calls.values() if call.ended)
    for action_id, (_, status, effect, replayed) in evidence.answers.items():
        call = calls.get(action_id)
        if replayed:
            replays[action_id] -= 1
            if replays[action_id] < 0:
                yield f"action {action_id} was replayed more often than is on record"
        elif call is None or call.ended is None:
            yield f"action {action_id} was answered as {status}, and {'its end' if call else 'it'} is not on record"
        elif (recorded := call.status(clock.now())) != status:
            yield f"action {action_id} was answered as {status}, and is on record as {recorded}"
        elif (outcome := call.latest and call.latest.outcome) and outcome.effect != effect:
            yield f"action {action_id} was answered with the effect {effect}, and has {outcome.effect} on record"


def _unrecorded(calls: Calls, evidence: Evidence) -> Iterator[str]:
    started = {attempt.id for call in calls.values() for attempt in call.attempts if attempt.started}
    for action_id, (_, invocation_id) in evidence.effects.items():
        if invocation_id not in started:
            yield f"action {action_id} had an effect, and its start is not on record"


def _repeated(evidence: Evidence) -> Iterator[str]:
    actions = defaultdict(list)
    for action_id, (job, _) in evidence.effects.items():
        actions[job].append(action_id)
    return (f"{job} was done by actions {' and '.join(ids)}" for job, ids in actions.items() if len(ids) > 1)


def _undone(evidence: Evidence) -> Iterator[str]:
    """Without this, a ledger that refused every retry would pass."""
    yield from (f"{job} is still owed" for job in evidence.owed.names())
    done = {job for _, (job, _) in evidence.effects.items()}
    for action_id, (job, status, _, _) in evidence.answers.items():
        if status == "succeeded" and job not in done:
            yield f"action {action_id} was answered as succeeded, and {job} was never done"


def _untrue(calls: Calls, evidence: Evidence) -> Iterator[str]:
    for call in calls.values():
        if call.effect != (truth := "applied" if call.id in evidence.effects else "none"):
            yield f"the effect of action {call.id} was {truth}, and is on record as {call.effect}"


def _surprises(evidence: Evidence) -> Iterator[str]:
    yield from (trace for _, trace in evidence.crashes.items())
    yield from (message for _, message in evidence.refusals.items() if not _PASSING.search(message))


def _unverified(store: Store) -> Iterator[str]:
    report = verify(store)
    if report.verdict != "intact" or report.unsealed:
        yield f"it is {report.verdict}, with {report.unsealed} events unsealed: {report.problems[:3]}"


def _unlike_a_rebuild(store: Store) -> Iterator[str]:
    try:
        live = _projected(store)
        projections.rebuild(store)
        rebuilt = _projected(store)
    except StoreError as error:
        yield str(error)
    else:
        yield from (f"a rebuild changed {name}" for name in live if live[name] != rebuilt[name])


def _projected(store: Store) -> dict[str, Any]:
    answers = {"the metrics": projections.metrics(store), "the list of runs": projections.runs(store)}
    return answers | {name: store.database.query(f"SELECT * FROM {name} ORDER BY position") for name in TABLES.values()}
