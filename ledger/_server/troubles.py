"""What needs a look in each run of a list. Trouble in a sub-agent shows on its parent's row too."""

from collections import Counter
from collections.abc import Sequence

from ledger import _clock as clock
from ledger._domain.findings import CheckRecorded
from ledger._store import Store
from projections._history.fold import standing
from projections._index import Index, consult
from projections._index.rows import CallRow
from projections._runs import RunSummary

Troubles = dict[str, Counter[str]]
"""By run: its tool calls by status, under `doubt` those in doubt, and under `checks` the checks that still fail."""

_RUNS_PER_QUERY = 500


def troubles(store: Store, runs: Sequence[RunSummary]) -> tuple[Troubles, Troubles]:
    """Those of each run itself, and those of its descendants. A failure that the agent saw and went on from is none."""
    if not runs:
        return {}, {}
    families = {run.run_id: store.family(run.run_id) for run in runs}
    members, now = list({member for family in families.values() for member in family}), clock.now()

    def answer(indexes: list[Index]) -> Troubles:
        own: Troubles = {}
        for start in range(0, len(members), _RUNS_PER_QUERY):
            for run_id, rows in indexes[0].of_runs(CallRow, members[start : start + _RUNS_PER_QUERY]).items():
                calls = [row.at(now) for row in rows if row.tool_id is not None and not row.explained]
                own[run_id] = Counter(call.status for call in calls)
                own[run_id]["doubt"] = sum(call.in_doubt for call in calls)
        return own

    oldest = min(store.run(run_id).started.position or 1 for run_id in families)
    own = consult([store], answer, floor=lambda _: oldest - 1)
    for member in members:
        own[member]["checks"] = _failing_checks(store, member)
    return own, {run_id: sum((own[member] for member in family[1:]), Counter()) for run_id, family in families.items()}


def _failing_checks(store: Store, run_id: str) -> int:
    """A check's name is content, so the index cannot say."""
    events = store.search.events(filed=(run_id, 0), topics=["check.recorded"], content=True)
    checks = [event for event in events if isinstance(event, CheckRecorded)]
    return sum(check.status == "failed" for check in standing(checks, store.action))
