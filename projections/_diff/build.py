"""Where one run parted from another."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import orjson

from ledger import _clock as clock
from ledger._domain.action import Action
from ledger._domain.findings import CheckStatus
from ledger._domain.invocation import ToolDecision
from ledger._store import Store
from projections._diff.alignment import align
from projections._diff.baseline import last_good
from projections._diff.files import differences, net_files
from projections._diff.model import CheckChange, ComparedCall, ComparedRun, Diff, DiffRow, FieldChange
from projections._history.fold import ERASED, History, load, text
from projections._history.measured import was_watched
from projections._history.motives import MotiveFinder
from projections._query import ids
from projections._query.ids import RunId
from projections._query.served import served
from projections._query.source import Source, opened
from projections._receipt.call_detail import call_detail

_COMPARED = ("decision", "rule", "status", "effect", "error_code")
_ABSENT = object()


@served
def diff(source: Source, run: RunId, *, other: "RunId | None" = None, writes_only: bool = False) -> Diff:
    """Compare a run, with its descendants, against another: by default the last good run of the same task.

    With `writes_only`, calls that only read or look are left out.
    """
    # Finding the last good run may catch the index up.
    with opened(source, "write" if other is None else "read") as store:
        head, now = store.head(), clock.now()
        after = load(store, ids.resolve(store, run, "run"), through=head)
        before, choice = (
            last_good(store, after, now) if other is None else (load(store, ids.resolve(store, other, "run")), None)
        )
        old, new = (
            [call for call in _calls(store, one, now) if _writes(call) or not writes_only] for one in (before, after)
        )
    blind = any(call.erased for call in (*old, *new))
    pairs = align([_keys(call, blind) for call in old], [_keys(call, blind) for call in new])
    rows = [_row(None if i is None else old[i], None if j is None else new[j]) for i, j in pairs]
    counts = Counter(row.kind for row in rows)
    were, are = _checks(before), _checks(after)
    if ERASED in were | are:
        # A check whose name is gone must not make its twin look new or skipped.
        were, are, blind = {}, {}, True
    checks = [
        CheckChange(name=n, before=were.get(n), after=are.get(n)) for n in were | are if were.get(n) != are.get(n)
    ]
    setup = list(_changes("", _setup(before), _setup(after)))
    old_files, new_files = net_files(before), net_files(after)
    comparable = was_watched(before) and was_watched(after) and not blind
    files = differences(old_files, new_files) if comparable else None
    new_targets = {*_targets(after, new), *new_files} - {*_targets(before, old), *old_files}
    outputs = [index for index, row in enumerate(rows) if row.output_differs]
    erased = blind and "Some content is erased, so calls are aligned by tool alone, and what is gone is not compared."
    return Diff(
        before=_side(before, old, now),
        after=_side(after, new, now),
        identical=counts["same"] == len(rows) and not (outputs or files or checks or setup or blind),
        first_divergence=next((index for index, row in enumerate(rows) if row.kind != "same"), None),
        counts={kind: counts[kind] for kind in ("same", "changed", "added", "dropped")},
        changed_decisions=[i for i, row in enumerate(rows) if any(c.field == "decision" for c in row.changes)],
        new_surfaces=sorted({c.surface for c in new if c.surface} - {c.surface for c in old}),
        new_targets=[] if any(c.erased for c in old) else sorted(new_targets),
        skipped_checks=[n for n in were | are if are.get(n) == "skipped" or (n not in are and were[n] != "skipped")],
        changed_checks=checks,
        setup=setup,
        notice=" ".join(filter(None, (choice, erased or None))) or None,
        rows=rows,
        files=files,
        other_outputs=outputs,
        writes_only=writes_only,
    )


def _calls(store: Store, root: History, now: str) -> list[ComparedCall]:
    """A child's calls stay together, after the call that launched it, however parallel children interleaved."""
    placed: list[tuple[tuple[int, ...], Action, str | None]] = []
    paths: dict[str | None, tuple[int, ...]] = {}
    own = {action_id for member in root.family() for action_id in member.calls}
    for member in root.family():
        started, finder = member.started, MotiveFinder(store, member)
        launch = paths.get(started.parent_action_id) or paths.get(started.parent_run_id, ())
        paths[member.id] = (*launch, started.position or 0)
        for call in member.calls.values():
            paths[call.id] = (*paths[member.id], call.started.position or 0)
            if call.started.tool_id is not None and call.same_as not in own:
                placed.append((paths[call.id], call, text(finder.behind(call.started).get("reasoning"), "summary")))
    return [
        ComparedCall(**dict(call_detail(call, now)), number=number, reasoning=reasoning)
        for number, (_, call, reasoning) in enumerate(sorted(placed, key=lambda item: item[0]), 1)
    ]


def _writes(call: ComparedCall) -> bool:
    """A call that only tried to write counts too."""
    return call.action_class != "read" and not ("looks" in call.inferred and call.effect == "none")


def _keys(call: ComparedCall, blind: bool) -> tuple[Hashable, ...]:
    if blind:
        return (call.name,)
    return (call.name, orjson.dumps(call.input, option=orjson.OPT_SORT_KEYS)), (call.name, call.target), call.name


def _row(before: ComparedCall | None, after: ComparedCall | None) -> DiffRow:
    if before is None or after is None:
        return DiffRow(
            kind="added" if after else "dropped", before=before, after=after, changes=[], output_differs=False
        )
    readable = not (before.erased or after.erased)
    changes = list(_changes("input", before.input, after.input)) if readable else []
    for name in _COMPARED:
        changes += _changes(name, getattr(before, name), getattr(after, name))
    kind: Any = "changed" if changes else "same"
    return DiffRow(
        kind=kind,
        before=before,
        after=after,
        changes=changes,
        output_differs=readable and before.output != after.output,
    )


def output_changes(before: Any, after: Any) -> list[FieldChange]:
    return list(_changes("output", before, after))


def _changes(path: str, before: Any, after: Any) -> Iterator[FieldChange]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _changes(f"{path}.{key}" if path else key, before.get(key, _ABSENT), after.get(key, _ABSENT))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _changes(f"{path}[{index}]", *pair)
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield FieldChange(
            field=path, before=None if before is _ABSENT else before, after=None if after is _ABSENT else after
        )


def _side(history: History, calls: list[ComparedCall], now: str) -> ComparedRun:
    return ComparedRun(
        run_id=history.id,
        agent=history.started.agent,
        task=text(history.started, "task"),
        task_key=history.started.task_key,
        status=history.status(now),
        achieved=history.achieved,
        score=history.score,
        calls=len(calls),
    )


def _targets(history: History, calls: list[ComparedCall]) -> set[str]:
    changes = (change for member in history.family() for change in member.changes if not change.measured)
    reported = {text(change, "target") or ERASED for change in changes}
    return {*reported, *(target for call in calls for target in call.targets)} - {ERASED}


def _checks(history: History) -> dict[str, CheckStatus]:
    """The last word on each."""
    return {text(check, "name") or "": check.status for member in history.family() for check in member.standing_checks}


def _setup(history: History) -> dict[str, Any]:
    """A process that joins a run may bring its own policy and tools, which only its calls show."""
    started = history.started
    policies = [started.policy_digest, *(e.policy_digest for e in history.events if isinstance(e, ToolDecision))]
    own = {c.started.tool_id: c.started.tool_digest for c in history.tool_calls if c.started.tool_digest}
    return {
        "agent": started.agent,
        "agent_version": started.agent_version,
        "policy_digest": ", ".join(dict.fromkeys(filter(None, policies))) or None,
        "tools": {**(started.tools or {}), **own},
    }
