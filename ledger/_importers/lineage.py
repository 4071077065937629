"""Recognising a run that has no id: it is an earlier run if all of that one is how this one begins.

Each import claims a digest of the whole run as it then stood. A second claim on that stream says that the run has
grown since, so that a different run with the same beginning cannot continue it too.
"""

from collections import deque
from collections.abc import Iterator

from ledger import _clock as clock
from ledger._importers.batch import Batch
from ledger._importers.exact import digest
from ledger._importers.facts import Answered, Asked, Called, Conversation, Said
from ledger._importers.scratch import Scratch


def identify(conversation: Conversation, batch: Batch, scratch: Scratch) -> str:
    """The id of the run to record into. Runs that one file holds side by side stay apart, even if they are equal."""
    whole = deque(_beginnings(conversation), maxlen=1)[0]
    while True:
        copy = str(scratch.count("copy", whole, conversation.score))
        tip = batch.key("tip", whole, copy, repr(conversation.score))
        run_id = batch.subject(tip)
        if run_id is None:
            run_id = _continued(conversation, copy, batch, scratch) or clock.new_id()
            batch.claim(tip, run_id)
        if not scratch.count("taken", run_id):
            return run_id


def _continued(conversation: Conversation, copy: str, batch: Batch, scratch: Scratch) -> str | None:
    longest = None
    # A run may be scored later, but one with another score is another trial.
    scores = dict.fromkeys([repr(None), repr(conversation.score)])
    for beginning in _beginnings(conversation):
        for score in scores:
            claim = batch.claimed(batch.key("tip", beginning, copy, score))
            if claim and claim.originator_version == 1 and not scratch.get("taken", claim.subject_id):
                longest = claim
    if longest is None:
        return None
    batch.claim(longest.originator_id, longest.subject_id, version=2)
    return longest.subject_id


def _beginnings(conversation: Conversation) -> Iterator[str]:
    chain = digest(conversation.session.key)
    yield chain
    for fact in conversation.facts():
        match fact:
            case Asked() | Said():
                chain = digest(chain, type(fact) is Asked, fact.text, fact.time)
            case Called():
                chain = digest(chain, fact.call_id, fact.tool, fact.arguments, fact.time)
            case Answered():
                chain = digest(chain, fact.status, fact.output)
            case _:
                continue
        yield chain
