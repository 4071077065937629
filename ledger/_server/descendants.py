"""What the list of runs says of each run's children, so that trouble in a sub-agent shows on its parent's row."""

from collections import Counter
from collections.abc import Sequence

from ledger import _clock as clock
from ledger._store import Store
from projections._index import Index, consult
from projections._index.rows import CallRow
from projections._runs import RunSummary

_RUNS_PER_QUERY = 500


def calls_below(store: Store, runs: Sequence[RunSummary]) -> dict[str, Counter[str]]:
    """For each run that has descendants, their tool calls by status, and under `doubt` those in doubt."""
    below = {run.run_id: family[1:] for run in runs if len(family := store.family(run.run_id)) > 1}
    if not below:
        return {}
    members, now = list({member for family in below.values() for member in family}), clock.now()

    def answer(indexes: list[Index]) -> dict[str, Counter[str]]:
        own: dict[str, Counter[str]] = {}
        for start in range(0, len(members), _RUNS_PER_QUERY):
            for run_id, rows in indexes[0].of_runs(CallRow, members[start : start + _RUNS_PER_QUERY]).items():
                calls = [row.at(now) for row in rows if row.tool_id is not None]
                own[run_id] = Counter(call.status for call in calls)
                own[run_id]["doubt"] = sum(call.in_doubt for call in calls)
        return {run_id: sum((own[member] for member in family), Counter()) for run_id, family in below.items()}

    oldest = min(store.run(run_id).started.position or 1 for run_id in below)
    return consult([store], answer, floor=lambda _: oldest - 1)
