"""The shape of a comparison of versions, and its table."""

from typing import TYPE_CHECKING

from projections._display.inert import counted, line
from projections._learning.intervals import Estimate
from projections._view import Drawn, View

if TYPE_CHECKING:
    from rich.console import RenderableType


class ComparedGroup(View):
    """Each figure is a mean over the shared tasks, with its interval at 95%."""

    name: str
    runs: int
    other_runs: int
    """Of tasks that some group did not run. They are in no figure."""
    success: Estimate | None
    gain: Estimate | None
    """In success over the first group, task by task."""
    pass_k: dict[str, Estimate]
    cost: Estimate | None
    """Of a run, in US dollars. Null unless each task has a run whose cost is known."""
    denials: Estimate | None
    """For each run."""
    failures: dict[str, Estimate]
    """For each run, by layer."""


class Comparison(Drawn):
    by: str
    tasks: int
    """That every group ran."""
    judged_tasks: int
    """Of those, the ones that have a verdict in every group. Success rests on them."""
    ungrouped: int
    """Runs that have no task, or nothing to be grouped by."""
    groups: list[ComparedGroup]

    def __rich__(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        from projections._display.table import Table

        table = Table(line(self.by), [line(group.name, 30) for group in self.groups], figure_rows(self))
        basis = Text(basis_words(self))
        return Group(basis, Text(), table) if self.tasks else basis


def figure_rows(comparison: Comparison) -> dict[str, list[str]]:
    """Each figure in words, with a cell for each group."""
    groups = comparison.groups
    rows = {"runs": [f"{group.runs:,}" for group in groups]}
    for place, group in enumerate(groups):
        figures = {"success": (group.success, "{:.0%}"), "gain": (group.gain, "{:+.0%}")}
        figures |= {f"pass^{k}": (chance, "{:.0%}") for k, chance in group.pass_k.items()}
        figures |= {"cost": (group.cost, "${:.3f}"), "denials": (group.denials, "{:.2f}")}
        figures |= {f"{layer} failures": (count, "{:.2f}") for layer, count in group.failures.items()}
        for name, (one, form) in figures.items():
            reach = f" ({form} to {form})".format(one.low, one.high) if one and one.low != one.high else ""
            rows.setdefault(name, [""] * len(groups))[place] = form.format(one.value) + reach if one else ""
    return {name: cells for name, cells in rows.items() if any(cells)}


def basis_words(comparison: Comparison) -> str:
    if not comparison.groups:
        return "No run has both a task and something to be grouped by. Give model, agent, agent-version or a label."
    if not (tasks := comparison.tasks):
        return "The groups share no task, so they cannot be compared. Give their runs a task key, or narrow them."
    left = comparison.ungrouped + sum(group.other_runs for group in comparison.groups)
    words = f"On {counted(tasks, 'shared task')}, for each run, with intervals at 95%."
    return f"{words} Runs left out: {left:,}." if left else words
