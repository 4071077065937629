"""The answers, in any run, that claim passing tests against the record."""

from collections.abc import Iterator

from projections._extract import Extract, select
from projections._history.fold import load
from projections._query.ids import RunId
from projections._query.labels import Labels
from projections._query.period import Time
from projections._query.served import served
from projections._query.source import Source, opened
from projections._receipt.build import claims_of
from projections._receipt.model import DoubtedClaim


@served
def claims(
    source: Source,
    *,
    run: "RunId | None" = None,
    agent: str | None = None,
    labels: Labels = None,
    since: Time = None,
    until: Time = None,
) -> Iterator[DoubtedClaim]:
    """Closing answers that say that tests pass, though the last run of them failed or none ran. Oldest run first."""
    with opened(source) as store:
        extract = Extract(store, select(store, run=run, agent=agent, labels=labels, since=since, until=until))
        for started in filter(extract.covers, extract.envelopes("run.started")):
            yield from claims_of(load(store, started.originator_id, through=extract.head))
