"""Writing a bundle, a line at a time."""

from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any, BinaryIO

from ledger import _clock as clock
from ledger._errors import LedgerError
from ledger._proof import merkle, tables
from ledger._proof.checkpoint import Checkpoint, sign_checkpoint
from ledger._proof.errors import InconsistentHistoryError, NoKeyError, ProofError
from ledger._proof.home import Home, Place
from ledger._proof.notes import to_base64
from ledger._proof.spool import spooled
from ledger._store import Store
from projections._bundle import layout
from projections._bundle.selection import Selection
from projections._receipt import build as receipts


def write_bundle(
    store: Store,
    file: BinaryIO,
    *,
    run_id: str | None = None,
    since: str | None = None,
    until: str | None = None,
    content: bool = True,
    progress: Callable[[int], object] = lambda position: None,
) -> int:
    """Write a run with its children, or the events from `since` to before `until`, and return how many they were.

    Without the signing key it raises `NoKeyError`, having written nothing.
    It changes nothing, so a caller that may write calls `Sealer.seal_for_bundle` first.
    """
    home = Home(store.ledger_id)
    if not home.can_sign:
        raise NoKeyError(
            f"a bundle is signed, and this ledger's signing key is not in {home.folder}; export where the ledger is "
            "sealed, or set LEDGER_HOME to the folder that holds the key (`ledger seal` makes the first one)"
        )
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
    selection = Selection(store, size, run_id, since, until)
    with spooled(tables.hashed_pages(store, 0, size)) as (nodes, root):
        checkpoint = sign_checkpoint(key, size, root)
        _require_extension(witnessed, checkpoint, nodes)
        if (run_id or content) and (misfiled := selection.misfiling()):
            raise _refusal(misfiled)
        header = {
            "format": layout.FORMAT,
            "version": layout.VERSION,
            "checkpoint": str(checkpoint),
            "created_at": clock.now(),
            "selection": {"run_id": run_id, "since": since, "until": until},
            "with_content": content,
        }
        digest, events = sha256(), 0

        def write(record: dict[str, Any]) -> None:
            file.write(data := layout.line(record))
            digest.update(data)

        for events, record in enumerate(_events(selection, nodes, content), 1):
            if events == 1:
                write(header)
            write(record)
            progress(record["position"])
    if not events:
        raise LedgerError("no event lies in this selection, so there is nothing to prove and no bundle was written")
    for run in selection.histories() if content else ():
        write({"receipt": receipts.build(run, clock.now()).model_dump(mode="json")})
    file.write(layout.line({"manifest": str(key.sign(layout.manifest_text(key.name, events, digest.digest())))}))
    return events


def _require_extension(old: Checkpoint | None, new: Checkpoint, nodes: merkle.Nodes) -> None:
    try:
        if old and old.size:
            proof = merkle.prove_consistency(nodes, old.size, new.size) if old.size <= new.size else []
            merkle.check_consistency(old.size, old.root, new.size, new.root, proof)
    except ProofError:
        raise _refusal("the store does not continue its last checkpoint") from None


def _events(selection: Selection, nodes: merkle.Nodes, content: bool) -> Iterator[dict[str, Any]]:
    for row, envelope in selection.rows(content=content):
        if [nodes(0, row.id - 1)] != merkle.leaf_hashes([row.state]):
            raise _refusal(f"the event at position {row.id} changed during the export")
        record: dict[str, Any] = {"position": row.id, "envelope": row.state.decode()}
        if row.content is not None:
            if type(row.content) is not bytes or sha256(row.content).hexdigest() != envelope.get("content_digest"):
                raise _refusal(f"the content at position {row.id} does not match its digest")
            record["content"] = row.content.decode()
        record["proof"] = list(map(to_base64, merkle.prove_inclusion(nodes, row.id - 1, selection.size)))
        yield record


def _refusal(why: str) -> InconsistentHistoryError:
    return InconsistentHistoryError(f"refusing to sign a bundle: {why}; run `ledger verify`")
