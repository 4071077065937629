"""Putting a backup in a ledger's place."""

from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ledger._errors import ConfigurationError, NoLedgerError, StoreError
from ledger._proof.copying import Progress, copy
from ledger._proof.verification import verify_alone
from ledger._store import Store
from ledger._store.location import file_of
from ledger._store.sqlite_files import replacing


class Restored(NamedTuple):
    events: int
    kept: Path | None
    """Where the file that was there is now."""


def restore(backup: Store, location: str, progress: Progress = lambda done, total: None) -> Restored:
    """Nothing is destroyed, and the ledger's place changes only once the whole backup is ready to take it."""
    for problem in verify_alone(backup).problems[:1]:
        raise StoreError(f"nothing was restored, because {backup.database.location} is broken: {problem.problem}")
    if (name := file_of(location)) is None:
        _require_vacant(location)
        return Restored(copy(backup, location, progress), None)
    path = Path(name).expanduser().resolve()
    if path.exists() and backup.database.dialect == "sqlite" and path.samefile(backup.database.address):
        raise ConfigurationError("the backup and the ledger to restore are the same file")
    kept = path.with_name(f"{path.name}.before-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}")
    try:
        with replacing(path, kept) as new:
            events = copy(backup, new, progress, address=str(path))
    except OSError as error:
        raise StoreError(f"cannot restore to {name}: {error.strerror}") from None
    return Restored(events, kept if kept.exists() else None)


def _require_vacant(location: str) -> None:
    with suppress(NoLedgerError), closing(Store(location, "read")) as present:
        if present.head():
            raise StoreError(
                f"{present.database.location} holds a ledger; stop its writers, "
                "set it aside with ALTER SCHEMA … RENAME TO, and restore again"
            )
