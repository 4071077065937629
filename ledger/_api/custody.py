"""Sealing, erasure and holds, as a `Ledger` offers them."""

from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from ledger import _clock as clock
from ledger._domain.arguments import required_text
from ledger._domain.erasure import Basis, change_hold
from ledger._domain.times import shifted
from ledger._errors import ConfigurationError, ConflictError
from ledger._executor.services import Services
from ledger._proof.automatic import Sealing
from ledger._proof.checkpoint import Checkpoint
from ledger._proof.later import custody

if TYPE_CHECKING:
    from ledger._proof.erasure import Erasure


class Custody:
    _services: Services
    _sealing: Sealing

    def seal(self) -> Checkpoint:
        """Sign the log as it stands, making the key if need be. A log that contradicts a seal is a `ProofError`."""
        return self._sealing.seal()

    def erase(
        self,
        *,
        subject: str | None = None,
        run_id: str | None = None,
        older_than: timedelta | None = None,
        reason: str,
        by: str | None = None,
        dry_run: bool = False,
    ) -> "Erasure":
        """Destroy, for good, the content of a subject's runs or of one run (with their children), or of old runs.

        A hold makes erasing by `run_id` raise. Otherwise held runs are passed over, and listed in the result.
        """
        from ledger._proof.erasure import Eraser

        services = self._services
        said = services.redaction.content(by=by, reason=required_text(reason, "an erasure's reason")) or {}
        eraser = Eraser(services.store, *_choice(subject, run_id, older_than), said)
        try:
            return eraser.erase(dry_run=dry_run)
        finally:
            for write in eraser.writes:
                services.journal.announce(write)

    def hold(self, run_id: str, *, reason: str | None = None, by: str | None = None) -> None:
        """Keep a run and its descendants from being erased until `lift_hold`."""
        self._change_hold(run_id, True, reason, by)

    def lift_hold(self, run_id: str, *, reason: str | None = None, by: str | None = None) -> None:
        """End the hold that was placed on this run. One on an ancestor still applies."""
        self._change_hold(run_id, False, reason, by)

    def _change_hold(self, run_id: str, held: bool, reason: str | None, by: str | None) -> None:
        services = self._services
        services.store.run(run_id)
        content = services.redaction.content(by=by, reason=reason)
        while True:
            before = custody(services.store, run_id)
            with suppress(ConflictError):  # An erasure or another hold came first, so look again.
                return services.journal.append([change_hold(run_id, before, clock.now(), held, content)])


def _choice(subject: str | None, run_id: str | None, older_than: timedelta | None) -> tuple[Basis, str]:
    if [subject, run_id, older_than].count(None) != 2:
        raise ConfigurationError("say what to erase with exactly one of subject, run_id and older_than")
    if subject is not None:
        return "subject", required_text(subject, "a subject")
    if run_id is not None:
        return "run", run_id
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise ConfigurationError(f"older_than must be a timedelta that is not negative, not {older_than!r}")
    try:
        return "age", shifted(clock.now(), -older_than.total_seconds())
    except OverflowError:
        raise ConfigurationError(f"{older_than.days} days ago is before the year 1") from None
