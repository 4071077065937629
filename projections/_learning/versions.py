"""Groups of runs side by side, on the tasks that all of them ran."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from math import comb

from ledger import _clock as clock
from ledger._domain.run import RunStarted
from ledger._errors import ConfigurationError
from projections._cost import Response, usage_of
from projections._history.fold import verdict
from projections._history.tasks import task_of
from projections._index import Index, consult
from projections._index.rows import CallRow, GoalRow, RunRow, UsageRow
from projections._learning.compared import ComparedGroup, Comparison
from projections._learning.intervals import Estimate, gain, mean, share
from projections._query.labels import Labels, labelled_in, labels_in
from projections._query.names import named
from projections._query.period import Time, period
from projections._query.served import served
from projections._query.source import Source, all_opened
from projections._runs import outcomes_of

_PAGE, _LARGEST_K = 200, 10
_VERSION = ("agent-version", "agent_version", "version")


class _Trial:
    """A run, with what its descendants did and used."""

    def __init__(self) -> None:
        self.achieved: bool | None = None
        self.denials, self.layers = 0, Counter[str]()
        self.responses: list[Response] = []
        self.cost: float | None = None


Tasks = dict[str, list[_Trial]]


@served
def compare(
    source: "Source | Sequence[Source]",
    *,
    by: str,
    agent: str | None = None,
    labels: Labels = None,
    since: Time = None,
    until: Time = None,
) -> Comparison:
    """`by` is `model`, `agent`, `agent-version`, or the name of a label, which may be written `label:NAME`."""
    if not isinstance(by, str) or not by.strip():
        raise ConfigurationError("compare by model, agent, agent-version or a label's name")
    during, agent = period(since, until), named(agent)

    def answer(indexes: list[Index]) -> Comparison:
        groups: dict[str, Tasks] = defaultdict(lambda: defaultdict(list))
        ungrouped = 0
        for index in indexes:
            chosen, labelled = labelled_in(index, labels), labels_in(index)
            for row, started, trial in _trials(index):
                if (
                    agent in (None, row.agent)
                    and during.holds(row.started_at)
                    and (chosen is None or row.run_id in chosen)
                ):
                    name, task = _group_of(by.strip(), started, trial, labelled.get(row.run_id, {})), task_of(started)
                    ungrouped += name is None or task is None
                    trial.responses = []
                    if name is not None and task is not None:
                        groups[name][task].append(trial)
        return _compared(by, groups, ungrouped)

    with all_opened(source, "write") as stores:
        return consult(stores, answer)


def _trials(index: Index) -> Iterator[tuple[RunRow, RunStarted, _Trial]]:
    """Newest first, a child comes before its parent, to which it is added."""
    rows, now, waiting = index.rows(RunRow), clock.now(), defaultdict[str, list[_Trial]](list)
    while page := list(islice(rows, _PAGE)):
        ids = [row.run_id for row in page]
        calls, goals, usage = index.of_runs(CallRow, ids), index.of_runs(GoalRow, ids), index.of_runs(UsageRow, ids)
        starts = {
            one.run_id: one for one in index.store.search.events(positions=[r.position for r in page], content=True)
        }
        for row in page:
            trial, own = _Trial(), [call.at(now) for call in calls[row.run_id] if not call.linked]
            trial.denials = sum(call.status == "denied" for call in own)
            trial.layers.update(call.layer for call in own if call.layer and call.status != "denied")
            trial.responses = [*{one.response_id: one.response for one in usage[row.run_id]}.values()]
            for child in waiting.pop(row.run_id, ()):
                trial.denials, trial.layers = trial.denials + child.denials, trial.layers + child.layers
                trial.responses += child.responses
            if row.parent_run_id:
                waiting[row.parent_run_id].append(trial)
            elif isinstance(started := starts.get(row.run_id), RunStarted):
                used, trial.achieved = usage_of(trial.responses), verdict(outcomes_of(goals[row.run_id]))
                trial.cost = used.cost if used else None
                yield row, started, trial


def _group_of(by: str, started: RunStarted, trial: _Trial, labels: dict[str, str]) -> str | None:
    if by in labels:
        return labels[by]
    if by == "model":
        written = Counter[str]()
        for response in trial.responses:
            written.update({response.model: response.tokens.output + 1} if response.model and response.tokens else {})
        return max(written, key=written.__getitem__, default=None)
    if by == "agent" or by in _VERSION:
        return started.agent if by == "agent" else started.agent_version
    return labels.get(by[6:]) if by.startswith(("label:", "label=")) else None


def _compared(by: str, groups: dict[str, Tasks], ungrouped: int) -> Comparison:
    shared = sorted(set.intersection(*(set(tasks) for tasks in groups.values()))) if groups else []
    judged = [task for task in shared if all(_verdicts(tasks[task]) for tasks in groups.values())]
    fewest = min((len(_verdicts(tasks[task])) for tasks in groups.values() for task in judged), default=0)
    layers = sorted(
        {layer for tasks in groups.values() for task in shared for one in tasks[task] for layer in one.layers}
    )
    found, first = [], None
    for name, tasks in sorted(groups.items(), key=lambda group: _in_natural_order(group[0])):
        trials, verdicts = [tasks[task] for task in shared], [_verdicts(tasks[task]) for task in judged]
        first = verdicts if first is None else first
        priced = [[one.cost for one in task if one.cost is not None] for task in trials]
        found.append(
            ComparedGroup(
                name=name,
                runs=sum(map(len, trials)),
                other_runs=sum(map(len, tasks.values())) - sum(map(len, trials)),
                success=share(verdicts) if judged else None,
                gain=gain(verdicts, first) if judged and first is not verdicts else None,
                pass_k={str(k): _pass_k(verdicts, k) for k in range(2, min(fewest, _LARGEST_K) + 1)},
                cost=mean(priced) if shared and all(priced) else None,
                denials=_per_run(trials, lambda one: one.denials) if shared else None,
                failures={layer: _per_run(trials, lambda one: one.layers[layer]) for layer in layers},  # noqa: B023
            )
        )
    return Comparison(by=by, tasks=len(shared), judged_tasks=len(judged), ungrouped=ungrouped, groups=found)


def _in_natural_order(name: str) -> str:
    """So that the gain is that of v10 over v9."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def _verdicts(trials: list[_Trial]) -> list[float]:
    return [float(one.achieved) for one in trials if one.achieved is not None]


def _pass_k(verdicts: list[list[float]], k: int) -> Estimate:
    return share([[comb(int(sum(task)), k) / comb(len(task), k)] for task in verdicts])


def _per_run(trials: list[list[_Trial]], count: Callable[[_Trial], int]) -> Estimate:
    return mean([[*map(count, task)] for task in trials])
