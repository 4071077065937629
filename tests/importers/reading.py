"""What the readers say of a log, with no ledger."""

from contextlib import closing

from ledger._importers.detection import Detection
from ledger._importers.facts import Answered, Called
from ledger._importers.scratch import Scratch
from ledger._importers.source import open_source
from ledger._tools.known import describe_call


def told(path, *kinds):
    with open_source(path) as source, closing(Scratch()) as scratch:
        return [fact for part in Detection(source, path, scratch).parts() for fact in part if isinstance(fact, kinds)]


def turned_out(path):
    """Each call's target, or else its tool, and how it ended."""
    rows = {}
    for fact in told(path, Called, Answered):
        if isinstance(fact, Called):
            rows[fact.ref] = describe_call(fact.tool, fact.arguments).target or fact.tool, None
        else:
            target, before = rows[fact.ref]
            assert before is None, "it was answered twice"
            not_run = fact.effect == "none" and fact.status != "denied"
            rows[fact.ref] = target, f"{fact.status}, not run" if not_run else fact.status
    return list(rows.values())
