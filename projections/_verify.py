"""The whole check of a store: the log's proof, and the projection tables that queries rely on."""

from collections.abc import Sequence
from itertools import islice

from ledger._errors import StoreError
from ledger._proof.checkpoint import Checkpoint
from ledger._proof.notes import VerifierKey
from ledger._proof.report import Problem, Verification
from ledger._proof.verification import NO_VERDICT, verify_log
from projections import _index as index
from projections._query.source import Source, opened


def verify(source: Source, *, keys: Sequence[VerifierKey] = (), checkpoints: Sequence[Checkpoint] = ()) -> Verification:
    """It never writes. With no `keys`, those under LEDGER_HOME are trusted; `checkpoints` were kept elsewhere."""
    report = None
    try:
        with opened(source) as store:
            audit = index.Audit(store)
            report = verify_log(store, keys=keys, checkpoints=checkpoints, listener=audit.add)
            # The tables are compared with the log, which must be sound for that.
            if not report.problems:
                report.problems += (Problem(found.position, found.problem) for found in islice(audit.differences(), 1))
    except NO_VERDICT:
        raise
    except StoreError as error:
        # A ledger that is absent, or of a newer format, gets no verdict.
        if report is None and " is damaged: " not in str(error):
            raise
        report = report or Verification()
        report.problems.append(Problem(None, str(error)))
    return report
