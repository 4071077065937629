"""What sealing reads from the store, and what it leaves there for verifiers on other machines."""

from collections.abc import Iterator, Sequence

from ledger._proof.checkpoint import Checkpoint, origin_of, parse_checkpoint, signer_of
from ledger._proof.errors import InconsistentHistoryError, ProofError
from ledger._proof.merkle import leaf_hashes
from ledger._store import Store
from ledger._store.database import FORMAT, Transaction
from ledger._store.raw import insert_rows
from ledger._store.schema import ledger_id_of

PAGE = 256
"""Events to a row of `leaf_marks`."""
MARK_SIZE = 8
"""A mark is the start of a leaf's hash. It proves nothing, but tells which event a wrong root is due to."""
_CHECKPOINTS = "SELECT signer, note FROM checkpoints"


def marks_of(hashes: Sequence[bytes]) -> bytes:
    return b"".join([leaf[:MARK_SIZE] for leaf in hashes])


def check_identity(store: Store) -> None:
    """The id follows from the secret and is in every checkpoint, so a signature covers both."""
    rows = store.raw.meta()
    secret = str(dict(rows).get("secret"))
    expected = {("format", str(FORMAT)), ("ledger_id", store.ledger_id), ("secret", secret)}
    if len(rows) != len(expected) or set(rows) != expected or ledger_id_of(secret) != store.ledger_id:
        raise InconsistentHistoryError("the table ledger_meta was changed: its id, secret and format do not agree")


def published(store: Store) -> dict[str, Checkpoint]:
    """The latest checkpoint of each key that ever signed, by signer. No signature has been checked."""
    found = {}
    for signer, note in store.database.query(_CHECKPOINTS):
        try:
            if not isinstance(note, bytes):
                raise ProofError("it is not stored as bytes")
            found[signer] = checkpoint = parse_checkpoint(note)
            if signer_of(checkpoint) != signer:
                raise ProofError("it is filed under another signer")
            if checkpoint.origin != origin_of(store.ledger_id):
                raise ProofError("it belongs to another ledger")
        except ProofError as error:
            raise InconsistentHistoryError(f"a checkpoint in the store is damaged: {error}") from None
    return found


def sealed_size(store: Store) -> int:
    """How many events the store says are sealed. This is cheap, and is not verification."""
    return max((checkpoint.size for checkpoint in published(store).values()), default=0)


def hashed_pages(store: Store, after: int, through: int) -> Iterator[list[bytes]]:
    """The leaf hashes of these positions, `PAGE` at a time."""
    return map(leaf_hashes, envelope_pages(store, after, through))


def envelope_pages(store: Store, after: int, through: int) -> Iterator[list[bytes]]:
    for start in range(after, through, PAGE):
        end = min(start + PAGE, through)
        rows = store.raw.envelopes(start + 1, end)
        if [position for position, state in rows if type(state) is bytes] != list(range(start + 1, end + 1)):
            raise InconsistentHistoryError(f"an event between positions {start + 1} and {end} is missing or damaged")
        yield [state for _, state in rows]


def publish_marks(transaction: Transaction, pages: Sequence[tuple[int, bytes]]) -> None:
    transaction.execute_many(
        "INSERT INTO leaf_marks VALUES (?, ?) ON CONFLICT (page) DO UPDATE SET marks = excluded.marks "
        "WHERE length(excluded.marks) > length(leaf_marks.marks)",
        pages,
    )


def publish(transaction: Transaction, checkpoint: Checkpoint) -> None:
    transaction.execute(
        "INSERT INTO checkpoints VALUES (?, ?) ON CONFLICT (signer) DO UPDATE SET note = excluded.note",
        (signer_of(checkpoint), checkpoint.text.encode()),
    )


def copy_seals(source: Store, target: Transaction) -> None:
    query, page = source.database.query, -1
    insert_rows(target, "checkpoints", query(_CHECKPOINTS))
    while marks := query("SELECT page, marks FROM leaf_marks WHERE page > ? ORDER BY page LIMIT 500", (page,)):
        insert_rows(target, "leaf_marks", marks)
        page = marks[-1][0]
