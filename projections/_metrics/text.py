"""The metrics on a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from projections._display.inert import clock_time, line, span
from projections._display.page import Page, joined, padded
from projections._metrics.model import Breakdown, MetricsFields, ToolCounts


def draw(metrics: MetricsFields) -> RenderableType:
    page, latency = Page(), metrics.latency_ms
    bounds = {"from": metrics.since, "before": metrics.until}
    facts = {
        "Range": [f"{word} {clock_time(time)} UTC" for word, time in bounds.items() if time],
        "Runs": _counts(metrics.runs) or ["none"],
        "Goals": _counts(metrics.goals.model_dump()),
        "Actions": _counts(metrics.actions.model_dump()) or ["none"],
        "Tools": _counts({**metrics.tools.model_dump(), "in doubt": metrics.in_doubt}),
        "Latency": [f"{name} {span(getattr(latency, name))}" for name in ("p50", "p95", "p99", "max") if latency],
        "Errors": [f"{count:,} {line(code)}" for code, count in metrics.by_error_code.items()],
        "Layers": _counts(metrics.by_failure_layer),
        "Repeats": [f"pass^{k} {chance:.3f}" for k, chance in metrics.pass_k.items()],
    }
    for label, parts in facts.items():
        if parts:
            page.add(padded(label, 8, "bold"), joined(*parts))
    shown = [name for name in ToolCounts.model_fields if name != "started" and getattr(metrics.tools, name)]
    groups = {"tool": metrics.by_tool, "agent": metrics.by_agent}
    tables = (part for by, rows in groups.items() if rows for part in (Text(), _Breakdowns(by, rows, shown)))
    return Group(page, *tables)


def _counts(counts: Mapping[Any, int]) -> list[str]:
    return [f"{count:,} {str(name).replace('_', ' ')}" for name, count in counts.items() if count]


class _Breakdowns:
    """A table, or a line of counts for each name where the columns would not fit."""

    def __init__(self, by: str, rows: dict[str, Breakdown], statuses: list[str]) -> None:
        self.by, self.rows = by, rows
        timed = ["p50", "p95"] if any(row.latency_ms for row in rows.values()) else []
        self.heads = [name.replace("_", " ") for name in (*statuses, *timed)]
        self.cells = {
            name: [
                *(f"{count:,}" if (count := getattr(row, status)) else "·" for status in statuses),
                *(span(getattr(row.latency_ms, rank)) if row.latency_ms else "" for rank in timed),
            ]
            for name, row in rows.items()
        }

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Page]:
        names = max(cell_len(line(name)) for name in (self.by, *self.rows))
        widths = [max(map(len, column)) for column in zip(self.heads, *self.cells.values(), strict=True)]
        page, needed = Page(), names + sum(widths) + 2 * len(widths)

        def aligned(cells: list[str]) -> str:
            return "  ".join(map(str.rjust, cells, widths))

        if needed <= options.max_width:
            page.add(padded(self.by, names, "bold"), Text(aligned(self.heads), "bold"))
            page.add(Text("─" * needed, "dim"))
            for name, cells in self.cells.items():
                page.add(padded(line(name), names), aligned(cells))
        else:
            page.add(Text(f"By {self.by}", "bold"))
            for name, cells in self.cells.items():
                pairs = ((head, cell) for head, cell in zip(self.heads, cells, strict=True) if cell not in ("", "·"))
                facts = (f"{head} {cell}" if head in ("p50", "p95") else f"{cell} {head}" for head, cell in pairs)
                page.add("  ", padded(line(name), min(names, 24)), rest=joined(*facts), indent=4)
        yield page
