"""Putting a backup in a ledger's place."""

from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ledger._errors import ConfigurationError, NewerFormatError, NoLedgerError, StoreError
from ledger._proof.copying import Progress, copy
from ledger._proof.home import Place
from ledger._proof.verification import verify_alone
from ledger._store import Store
from ledger._store.location import file_of
from ledger._store.sqlite_files import replacing


class Restored(NamedTuple):
    events: int
    kept: Path | None
    """Where the file that was there is now."""


def restore(
    backup: Store, location: str, progress: Progress = lambda done, total: None, *, force: bool = False
) -> Restored:
    """Nothing is destroyed, and the ledger's place changes only once the whole backup is ready to take it."""
    for problem in verify_alone(backup).problems[:1]:
        raise StoreError(f"nothing was restored, because {backup.database.location} is broken: {problem.problem}")
    if (name := file_of(location)) is None:
        _require_vacant(location)
        return Restored(copy(backup, location, progress), None)
    path = Path(name).expanduser().resolve()
    if path.exists() and backup.database.dialect == "sqlite" and path.samefile(backup.database.address):
        raise ConfigurationError("the backup and the ledger to restore are the same file")
    if path.exists() and not path.is_file():
        raise StoreError(f"cannot restore to {name}: it is not a file")
    if not force and (what := _stranger_at(path, backup.ledger_id)):
        raise StoreError(f"nothing was restored, because {name} {what}; check --db, or pass --force to set it aside")
    kept = path.with_name(f"{path.name}.before-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}")
    try:
        with replacing(path, kept) as new:
            events = copy(backup, new, progress, address=str(path))
    except OSError as error:
        raise StoreError(f"cannot restore to {name}: {error.strerror}") from None
    return Restored(events, kept if kept.exists() else None)


def _stranger_at(path: Path, ledger_id: str) -> str | None:
    """What is there, if it is neither this ledger nor what may be left of it."""
    try:
        with closing(Store(path, "read")) as present:
            return "holds a different ledger" if present.ledger_id != ledger_id and present.head() else None
    except NewerFormatError:
        return "is a ledger of a newer format"
    except NoLedgerError:
        was_one = Path(f"{path}-queue").exists() or ledger_id in Place(str(path)).ledger_ids()
        return "is not a ledger" if not was_one and path.exists() and path.stat().st_size else None
    except StoreError:
        return None  # Damage is what a restore is for.


def _require_vacant(location: str) -> None:
    with suppress(NoLedgerError), closing(Store(location, "read")) as present:
        if present.head():
            raise StoreError(
                f"{present.database.location} holds a ledger; stop its writers, "
                "set it aside with ALTER SCHEMA … RENAME TO, and restore again"
            )
