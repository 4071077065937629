"""Recognising a run that has no id: it is an earlier run if all of that one is how this one begins.

Each import claims a digest of the whole run as it then stood. A second claim on that stream says that the run has
grown since, so that a different run with the same beginning cannot continue it too.
"""

from collections import deque

from ledger import _clock as clock
from ledger._gate.batch import Batch
from ledger._importers.facts import Conversation
from ledger._importers.identity import beginnings, of_tip
from ledger._importers.scratch import Scratch


def identify(conversation: Conversation, batch: Batch, scratch: Scratch) -> str:
    """The id of the run to record into. Runs that one file holds side by side stay apart, even if they are equal."""
    whole = deque(beginnings(conversation), maxlen=1)[0]
    while True:
        copy = scratch.count("copy", whole, conversation.score)
        tip = batch.key(of_tip(whole, copy, conversation.score))
        run_id = batch.subject(tip)
        if run_id is None:
            run_id = _continued(conversation, copy, batch, scratch) or clock.new_id()
            batch.claim(tip, run_id)
        if not scratch.count("taken", run_id):
            return run_id


def _continued(conversation: Conversation, copy: int, batch: Batch, scratch: Scratch) -> str | None:
    longest = None
    # A run may be scored later, but one with another score is another trial.
    scores = dict.fromkeys([None, conversation.score])
    for beginning in beginnings(conversation):
        for score in scores:
            claim = batch.claimed(batch.key(of_tip(beginning, copy, score)))
            if claim and claim.originator_version == 1 and not scratch.get("taken", claim.subject_id):
                longest = claim
    if longest is None:
        return None
    batch.claim(longest.originator_id, longest.subject_id, version=2)
    return longest.subject_id
