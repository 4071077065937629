"""How an import says that a run is ready to be read, where `run.finished` cannot say it.

A log may show no end, and a run that has finished may be resumed or scored later. So when an import has read all that
there is of such a run, it adds a `source.claimed` to the stream `readings_id(run_id)`.
"""

from ledger._domain.ids import derived_id


def readings_id(run_id: str) -> str:
    return derived_id("readings", run_id)
