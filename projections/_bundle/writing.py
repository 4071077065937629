"""Writing a bundle, a line at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import chain, islice
from typing import Any, BinaryIO

import orjson

from ledger import _clock as clock
from ledger._errors import ConfigurationError, LedgerError, StoreError
from ledger._proof import merkle, tables
from ledger._proof.checkpoint import Checkpoint, sign_checkpoint
from ledger._proof.errors import InconsistentHistoryError, NoKeyError, ProofError
from ledger._proof.home import Home, Place
from ledger._proof.lookup_check import check_columns
from ledger._proof.notes import to_base64
from ledger._proof.spool import spooled
from ledger._proof.timestamps import stamps_of
from ledger._proof.unknown_events import Account, account_for
from ledger._store import Store
from ledger._store.mapper import Stored
from projections._bundle import layout
from projections._bundle.rule import Rule, Scope
from projections._bundle.selection import Selection
from projections._bundle.unpacking import BundleStore
from projections._history.fold import load
from projections._receipt import build as receipts

Line = dict[str, Any]


def write_bundle(
    store: Store,
    file: BinaryIO,
    *,
    run_id: str | None = None,
    agent: str | None = None,
    since: str | None = None,
    until: str | None = None,
    content: bool = True,
    complete: bool = False,
    progress: Callable[[int], object] = lambda position: None,
) -> int:
    """Write the events of a selection, and return how many they were. `complete` adds what shows that none is left out.

    Without the signing key it raises `NoKeyError`, having written nothing.
    It changes nothing, so a caller that may write calls `Sealer.seal_for_bundle` first.
    """
    home = _signers_home(store)
    if run_id is not None:
        store.run(run_id)
    tables.check_identity(store)
    key, witnessed, size = home.signing_key(), home.checkpoint(), store.head()
    if (pin := Place(store.database.address).pinned(store.ledger_id)) and size > pin.events:
        raise InconsistentHistoryError(
            "refusing to sign a bundle: this copy has events that its original lacks; export from the original, "
            "or run `ledger seal` here if the ledger has moved"
        )
    if pin and witnessed and witnessed.size > size:
        raise InconsistentHistoryError("refusing to sign a bundle: this is a backup; export from its original")
    scope = Scope(run_id, agent, since, until)
    selection = Selection(store, size, Rule(scope, content))
    with spooled(_skimmed(selection)) as (nodes, root):
        checkpoint = sign_checkpoint(key, size, root)
        _require_extension(witnessed, checkpoint, nodes)
        selection.settle()
        if not (positions := selection.positions):
            raise LedgerError("no event lies in this selection, so there is nothing to prove and no bundle was written")
        header = {
            "format": layout.FORMAT,
            "version": layout.VERSION,
            "checkpoint": str(checkpoint),
            "created_at": clock.now(),
            "selection": scope._asdict(),
            "with_content": content,
            "stretch": (stretch := selection.stretch() if complete else None),
        }
        prover, digest = _Prover(store, nodes, size), sha256()
        for line in chain(
            [header],
            prover.events(positions, content, progress),
            prover.bare(selection.others(*stretch) if stretch else ()),
            prover.timestamps(positions),
            (_receipt(store, family, size) for family in (selection.families() if content else ())),
        ):
            file.write(data := layout.line(line))
            digest.update(data)
    manifest = key.sign(layout.manifest_text(key.name, len(positions), digest.digest()))
    file.write(layout.line({"manifest": str(manifest)}))
    return len(positions)


def _signers_home(store: Store) -> Home:
    if isinstance(store, BundleStore):
        raise ConfigurationError("a bundle is made from a ledger, not from another bundle; hand on the one you have")
    if not (home := Home(store.ledger_id)).can_sign:
        raise NoKeyError(
            f"a bundle is signed, and this ledger's signing key is not in {home.folder}; export where the ledger is "
            "sealed, or set LEDGER_HOME to the folder that holds the key (`ledger seal` makes the first one)"
        )
    return home


def _skimmed(selection: Selection) -> Iterator[list[bytes]]:
    try:
        yield from selection.hashed_pages()
    except (ValueError, LookupError, TypeError):
        raise _refusal("an envelope is not a valid event") from None


def _require_extension(old: Checkpoint | None, new: Checkpoint, nodes: merkle.Nodes) -> None:
    try:
        if old and old.size:
            proof = merkle.prove_consistency(nodes, old.size, new.size) if old.size <= new.size else []
            merkle.check_consistency(old.size, old.root, new.size, new.root, proof)
    except ProofError:
        raise _refusal("the store does not continue its last checkpoint") from None


class _Prover:
    def __init__(self, store: Store, nodes: merkle.Nodes, size: int) -> None:
        self._store, self._nodes, self._size = store, nodes, size

    def events(self, positions: Iterable[int], content: bool, progress: Callable[[int], object]) -> Iterator[Line]:
        erasures: dict[str, Account] = {}
        for row, proof in self._rows(positions, content):
            envelope, line = orjson.loads(row.state), {"position": row.id, "envelope": row.state.decode()}
            try:
                check_columns(envelope, row.originator_id, row.originator_version, row.topic)
            except ProofError as error:
                raise _refusal(f"at position {row.id}, {error}") from None
            if row.content is not None:
                if type(row.content) is not bytes or sha256(row.content).hexdigest() != envelope.get("content_digest"):
                    raise _refusal(f"the content at position {row.id} does not match its digest")
                line["content"] = row.content.decode()
            elif content and "content_digest" in envelope:
                run_id = envelope.get("run_id", "")
                if run_id not in erasures or not erasures[run_id].covers(row.id):
                    erasures[run_id] = self._erasure_of(run_id, row.id)
            yield line | {"proof": proof}
            progress(row.id)

    def bare(self, positions: Iterable[int]) -> Iterator[Line]:
        for row, proof in self._rows(positions, False):
            yield {"bare": row.id, "envelope": row.state.decode(), "proof": proof}

    def timestamps(self, positions: Sequence[int]) -> Iterator[Line]:
        """The earliest timestamp that covers each event."""
        covered = 0
        for stamp in stamps_of(self._store, self._size):
            if (count := bisect_right(positions, stamp.size)) > covered:
                covered, proof = count, merkle.prove_consistency(self._nodes, stamp.size, self._size)
                root, token = to_base64(stamp.root), to_base64(stamp.token)
                yield {"stamped": stamp.size, "root": root, "token": token, "proof": list(map(to_base64, proof))}

    def _rows(self, positions: Iterable[int], content: bool) -> Iterator[tuple[Stored, list[str]]]:
        waiting = iter(positions)
        while page := list(islice(waiting, 100)):
            rows = self._store.search.rows(positions=page, content=content)
            if [self._nodes(0, position - 1) for position in page] != merkle.leaf_hashes(row.state for row in rows):
                raise _refusal(f"an event from position {page[0]} on changed during the export")
            for row in rows:
                yield row, list(map(to_base64, merkle.prove_inclusion(self._nodes, row.id - 1, self._size)))

    def _erasure_of(self, run_id: str, position: int) -> Account:
        if (erasure := account_for(self._store, run_id, position)) is None:
            raise StoreError(f"the content of the event at position {position} is missing; run `ledger verify`")
        if erasure.position > self._size:
            raise StoreError(f"run {run_id} was erased during the export; export it again")
        return erasure


def _receipt(store: Store, family: dict[str, Any], size: int) -> Line:
    """A receipt is read through the lookups, which nobody signed, so they are held against the envelopes first."""
    root = next(iter(family))
    starts = {run_id: store.run(run_id).started.position or 0 for run_id in store.family(root)}
    filed = {row.id for run_id in starts for row in store.owned(run_id, content=False)}
    misfiled = [position for own in family.values() for position in own if position not in filed]
    misfiled += (start for run_id, start in starts.items() if run_id not in family and start <= size)
    if misfiled:
        raise _refusal(f"at position {min(misfiled)}, the event is not filed under its own run in the table lookups")
    return {
        "receipt": receipts.build(load(store, root, through=size, present=False), clock.now()).model_dump(mode="json")
    }


def _refusal(why: str) -> InconsistentHistoryError:
    return InconsistentHistoryError(f"refusing to sign a bundle: {why}; run `ledger verify`")
