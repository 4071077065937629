"""Groups of runs side by side, on the tasks that all of them ran."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from ledger import _clock as clock
from ledger._domain.run import RunStarted
from ledger._errors import ConfigurationError
from projections._cost import Response, usage_of
from projections._history.tasks import task_of
from projections._index import Index, consult
from projections._index.rows import RunRow
from projections._index.runs import with_their_rows
from projections._learning.compared import ComparedGroup, Comparison
from projections._learning.intervals import Estimate, gain, mean, share
from projections._metrics.statistics import LARGEST_K, chance_all_pass
from projections._query.arguments import named
from projections._query.labels import Labels, labelled_in, labels_in
from projections._query.period import Time, period
from projections._query.served import served
from projections._query.source import Source, all_opened

_PAGE = 200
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
    waiting = defaultdict[str, list[_Trial]](list)
    for run in with_their_rows(index, index.rows(RunRow), clock.now(), _PAGE):
        trial, own = _Trial(), [call for call in run.calls if not call.linked]
        trial.denials = sum(call.status == "denied" for call in own)
        trial.layers.update(call.layer for call in own if call.layer and call.status != "denied")
        trial.responses = run.responses
        for child in waiting.pop(run.row.run_id, ()):
            trial.denials, trial.layers = trial.denials + child.denials, trial.layers + child.layers
            trial.responses += child.responses
        if run.row.parent_run_id:
            waiting[run.row.parent_run_id].append(trial)
        elif run.started:
            used = usage_of(trial.responses)
            trial.achieved, trial.cost = run.achieved, used.cost if used else None
            yield run.row, run.started, trial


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
                pass_k={str(k): _pass_k(verdicts, k) for k in range(2, min(fewest, LARGEST_K) + 1)},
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
    return share([[chance_all_pass(len(task), int(sum(task)), k)] for task in verdicts])


def _per_run(trials: list[list[_Trial]], count: Callable[[_Trial], int]) -> Estimate:
    return mean([[*map(count, task)] for task in trials])
