"""The tools that agents were offered, and how each was used."""

from collections import Counter, defaultdict

from ledger._domain.conversation import DetailsRecorded
from ledger._domain.run import RunStarted
from ledger._store.search import decoded
from projections._extract import Extract, select
from projections._index import Index, consult
from projections._index.rows import CallRow
from projections._query.ids import RunId
from projections._query.labels import Labels
from projections._query.period import Time
from projections._query.served import served
from projections._query.source import Source, opened
from projections._view import View


class ToolUse(View):
    name: str
    agents: list[str]
    offered_in: int
    """Runs that are known to have had it. Many logs do not say what was on offer."""
    used_in: int
    calls: int
    succeeded: int
    failed: int
    """Or timed out."""
    denied: int
    changed_state: int
    last_used_at: str | None
    definitions: int
    """How many different descriptions and schemas it was offered with, as far as those are known."""


@served
def tools(
    source: Source,
    *,
    run: "RunId | None" = None,
    agent: str | None = None,
    labels: Labels = None,
    since: Time = None,
    until: Time = None,
) -> list[ToolUse]:
    """The most called first, and unused ones last. A call counts by its start, and an offer by its run's."""
    with opened(source, "write") as store:
        extract = Extract(store, select(store, run=run, agent=agent, labels=labels, since=since, until=until))
        return consult([store], lambda indexes: _counted(extract, indexes[0]))


class _Tally:
    def __init__(self) -> None:
        self.offered, self.used, self.digests = set[str](), set[str](), set[str]()
        self.counts, self.last = Counter[str](), ""


def _counted(extract: Extract, index: Index) -> list[ToolUse]:
    found, agents, offers = defaultdict[str, _Tally](_Tally), {}, set()
    for event in extract.envelopes("run.started"):
        if isinstance(event, RunStarted) and extract.covers_run(event.run_id):
            agents[event.run_id] = event.agent
            if extract.covers(event):
                offers.add(event.run_id)
                for name, digest in (event.tools or {}).items():
                    found[name].offered.add(event.run_id)
                    found[name].digests.add(digest)
    for event in decoded(extract.rows(["details.recorded"], content=True)):
        for offered in event.said("tools", ()) if isinstance(event, DetailsRecorded) and event.run_id in offers else ():
            found[str(offered.get("name"))].offered.add(event.run_id or "")
    for row in index.rows(CallRow):
        if row.tool_id and row.run_id in agents and not row.linked and extract.period.holds(row.time):
            tally = found[row.tool_id]
            tally.used.add(row.run_id)
            tally.counts.update(["calls", row.at(extract.now).status, row.effect])
            tally.last = max(tally.last, row.time or "")
    uses = (
        ToolUse(
            name=name,
            agents=sorted({agents[run_id] for run_id in tally.offered | tally.used}),
            offered_in=len(tally.offered),
            used_in=len(tally.used),
            calls=tally.counts["calls"],
            succeeded=tally.counts["succeeded"],
            failed=tally.counts["failed"] + tally.counts["timed_out"],
            denied=tally.counts["denied"],
            changed_state=tally.counts["applied"],
            last_used_at=tally.last or None,
            definitions=len(tally.digests),
        )
        for name, tally in found.items()
    )
    return sorted(uses, key=lambda use: (-use.calls, use.name))
