"""Checking a store or a bundle, and the verdict that this gives."""

import os
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Literal

from ledger._errors import ConfigurationError, DamagedStoreError, NoLedgerError, StoreError
from ledger._proof.anchors import vanished
from ledger._proof.checkpoint import Checkpoint, parse_checkpoint
from ledger._proof.errors import ProofError
from ledger._proof.findings import Fault, Findings
from ledger._proof.notes import VerifierKey
from ledger._proof.pasted import GivenCheckpoint, GivenKey, read_checkpoints, read_keys
from ledger._proof.timestamps import Authorities, as_pem, parse_authorities, read_authorities
from ledger._proof.verification import NO_VERDICT, verify_log
from projections._bundle.reading import check_bundle
from projections._bundle.unpacking import BundleStore
from projections._index.checking import Audit
from projections._query.served import is_remote, served
from projections._query.source import Source, held_by, opened
from projections._view import View

Verdict = Literal["intact", "broken", "unanchored", "empty"]
File = str | os.PathLike[str]
Keys = GivenKey | Iterable[GivenKey]
Checkpoints = GivenCheckpoint | Iterable[GivenCheckpoint]


class Problem(View):
    position: int | None
    """The event that it concerns, where one can be named."""
    problem: str


class Timestamp(View):
    events: int
    """The first so many of the log existed by that time."""
    time: str
    authority: str


class Verification(View):
    """Of a store or a bundle. In a broken one, the counts say only how far the check came."""

    verdict: Verdict
    """Only `intact` proves anything."""
    position: int | None
    """Of the first problem."""
    problem: str | None
    origin: str | None
    """`execution-ledger/` and the ledger's id."""
    events: int
    sealed: int
    """How many of the events a trusted checkpoint covers."""
    unsealed: int
    erased: int
    """How many lack their content because of a recorded erasure."""
    problems: list[Problem]
    """By position. Those that name none come last."""
    notes: list[str]
    completeness: Literal["checked", "signers_word"] | None
    """Of a bundle: how it is known that nothing of its selection was left out."""
    timestamps: list[Timestamp]
    """Those of the given authority, oldest first."""

    def __bool__(self) -> bool:
        """True only if intact, so that `assert verify(...)` means what it says."""
        return self.verdict == "intact"


def verify(
    source: Source, *, keys: Keys = (), checkpoints: Checkpoints = (), timestamp_ca: File | None = None
) -> Verification:
    """Check a ledger, without writing. With no `keys`, those under LEDGER_HOME are trusted.

    The log must continue `checkpoints`, which were kept elsewhere. Give each key or checkpoint as text or as a path.
    A server checks its own store, with the keys on its own machine unless `keys` are given.
    With `timestamp_ca`, a file of certificates, it is intact only if such an authority has timestamped it.
    """
    if not is_remote(source) and isinstance(store := held_by(source), BundleStore):
        if keys or checkpoints or timestamp_ca:
            raise ConfigurationError("a Bundle was verified as it was opened; give it the keys, or use verify_bundle")
        return _report(store.findings)
    authorities = read_authorities(timestamp_ca)
    pem = as_pem(authorities) if authorities else None
    return _judge(lambda trusted, kept: verify_with(source, _texts(trusted), _texts(kept), pem), keys, checkpoints)


def _texts(given: Iterable[object]) -> list[str]:
    return list(map(str, given))


@served
def verify_with(source: Source, keys: list[str], checkpoints: list[str], authority: str | None = None) -> Verification:
    """Each is given as its exact text, and is never taken for the name of a file."""
    kept = [parse_checkpoint(text.encode()) for text in checkpoints]
    authorities = None if authority is None else parse_authorities(authority.encode())
    return _report(_check_store(source, list(map(VerifierKey.parse, keys)), kept, authorities))


def verify_bundle(
    path: File, *, keys: Keys = (), checkpoints: Checkpoints = (), timestamp_ca: File | None = None
) -> Verification:
    """As `verify`, for an exported bundle. It needs no store, and can be held only to checkpoints of its own size."""
    if not isinstance(path, str | os.PathLike):
        raise ConfigurationError(f"a bundle is given as a file's path, not {type(path).__name__}")
    authorities = read_authorities(timestamp_ca)
    with open(os.path.expanduser(path), "rb") as file:
        return _judge(lambda trusted, kept: _report(check_bundle(file, trusted, kept, authorities)), keys, checkpoints)


def _judge(
    check: Callable[[list[VerifierKey], list[Checkpoint]], Verification], keys: Keys, checkpoints: Checkpoints
) -> Verification:
    trusted = read_keys(keys)
    try:
        kept = read_checkpoints(checkpoints)
    except ProofError as error:
        return _report(Findings(problems=[Fault(None, f"the given checkpoint does not hold: {error}")]))
    return check(trusted, kept)


def _check_store(
    source: Source, keys: list[VerifierKey], checkpoints: list[Checkpoint], authorities: Authorities | None
) -> Findings:
    found = None
    try:
        with opened(source) as store:
            audit = Audit(store)
            found = verify_log(store, keys=keys, checkpoints=checkpoints, listener=audit.add, authorities=authorities)
            # The tables are compared with the log, which must be sound for that.
            for difference in () if found.problems else islice(audit.differences(), 1):
                found.fault(difference.problem, difference.position)
    except NO_VERDICT:
        raise
    except NoLedgerError as error:
        return vanished(error, expected=bool(keys or checkpoints))
    except StoreError as error:
        if found is None and not isinstance(error, DamagedStoreError):
            raise
        found = found or Findings()
        found.fault(error)
    return found


def _report(found: Findings) -> Verification:
    faults = sorted(found.problems, key=lambda fault: (fault.position is None, fault.position or 0))
    position, problem = faults[0] if faults else (None, None)
    proven, vouched = found.sealed and not found.lacks_time, () if faults else sorted(found.timestamps)
    return Verification(
        verdict="broken" if faults else "empty" if not found.events else "intact" if proven else "unanchored",
        position=position,
        problem=problem,
        origin=found.origin,
        events=found.events,
        sealed=found.sealed,
        unsealed=max(0, found.events - found.sealed),
        erased=found.erased,
        problems=[Problem(position=fault.position, problem=fault.problem) for fault in faults],
        notes=found.notes,
        completeness=None if found.complete is None or faults else "checked" if found.complete else "signers_word",
        timestamps=[Timestamp(**one._asdict()) for one in vouched],
    )
