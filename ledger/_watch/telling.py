"""Between the keep and a ledger: what was measured goes to the gate, and what was erased leaves the keep."""

import os
import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from ledger._errors import ConfigurationError, IllegalTransitionError, LedgerError, UnknownIdError
from ledger._gate.commands import Erasures, Measure
from ledger._runtime.callers import caller, log
from ledger._watch import forgetting, outbox, windows
from ledger._watch.keep import KeepError, keep_file, scrub
from ledger._watch.windows import Window

if TYPE_CHECKING:
    from ledger._proof.erasure import Erasure


class Recorder(Protocol):
    """A gate, here or on a server."""

    @property
    def name(self) -> str: ...
    async def measured(self, command: Measure) -> None: ...
    async def erasures(self, after: int | None) -> Erasures: ...


_closing: set[str] = set()
"""Each of these windows is sent by the call that closes it, or a hundred calls at once would each send them all."""
os.register_at_fork(after_in_child=_closing.clear)


async def open_window(gate: Recorder, window: Window) -> None:
    await forget_erased(gate, window.run_id)
    await caller().blocking(partial(windows.open_window, window))


async def close_window(gate: Recorder, window_id: str, *, over: bool = True, late: bool = False) -> None:
    """The call has run, so this never raises. What cannot be recorded now goes with a later call's."""
    ended, closed = time.time(), False
    _closing.add(window_id)
    try:
        try:
            await caller().blocking(partial(windows.close_window, window_id, over=over, late=late))
        except KeepError as trouble:
            await caller().blocking(partial(windows.give_up, window_id, str(trouble)))
        closed = True
        await deliver(gate, window_id)
    except LedgerError as trouble:
        log.error("what attempt %s changed is not on record yet: %s", window_id, trouble)
    finally:
        _closing.discard(window_id)
        if closed:
            windows.forsaken.pop(window_id, None)
        elif over:  # Or it would share in all changes for as long as this process lives.
            windows.forsaken[window_id] = ended


async def deliver(gate: Recorder, own: str | None = None) -> None:
    waiting = outbox.unsent(gate.name, lambda window_id: window_id == own or window_id not in _closing)
    while command := await caller().blocking(partial(next, waiting, None)):
        try:
            await gate.measured(command)
        except (UnknownIdError, IllegalTransitionError, ConfigurationError) as refusal:
            # As after a restore from a backup. It would be refused for good, and hold up all that follows.
            log.error("what action %s changed cannot be recorded: %s", command.action_id, refusal)


async def with_kept_files(gate: Recorder, erasure: "Erasure") -> "Erasure":
    """Carry an erasure over to what this machine keeps, and any earlier one that did not get so far."""
    if not erasure.dry_run and keep_file().exists():
        try:
            await caller().blocking(partial(forgetting.forget, erasure.runs))
            await forget_erased(gate)
            await caller().blocking(_remove_doomed)
        except KeepError as trouble:
            return replace(erasure, residue="; ".join(filter(None, (erasure.residue, str(trouble)))))
    return erasure


def _remove_doomed() -> None:
    """A call that nobody will end must not keep an erased run's folder. One that is under way does, which raises."""
    if forgetting.still_doomed():
        windows.close_if_deserted()
        scrub()
        if left := forgetting.still_doomed():
            raise KeepError(f"the copy of {', '.join(left)} goes only when the call that is under way there ends")


async def forget_erased(gate: Recorder, run_id: str | None = None) -> None:
    """A run may be erased on another machine than the one that keeps its files. This is asked once for each run."""
    due, after = await caller().blocking(partial(forgetting.erasures_through, gate.name, run_id))
    if due:
        through, run_ids = await gate.erasures(after)
        await caller().blocking(partial(forgetting.note_erasures, gate.name, through, run_ids))
