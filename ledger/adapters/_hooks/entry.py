"""One hook process: a payload in, an answer out.

Both agents run the call if a hook crashes or hangs. So everything that can fail, imports too, is inside the guard.
"""

import faulthandler
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from ledger._domain.text import spelled_out
from ledger._errors import LedgerError
from ledger.adapters._hooks import flags, payload

PATIENCE_SECONDS = 25
"""How long a call waits for its record. The agent's own timeout must be longer, or it would let the call through."""

_FAILED, _BLOCKED = 1, 2


def main(arguments: list[str]) -> int:
    """`arguments` start with the vendor. Exit code 2 blocks the call; 1 shows our message and blocks nothing."""
    blocking = "--observe" not in arguments
    try:
        raw = sys.stdin.buffer.read()
        try:
            given = payload.parse(raw)
        except flags.UsageError:
            blocking = blocking and payload.may_precede_call(raw)
            raise
        blocking = blocking and given.event in payload.BEFORE_CALL
        options = flags.parse(arguments)
        if given.event not in payload.HANDLED or (given.event == "PostToolBatch" and not _has_refusal(given)):
            return 0
        with _in_time(blocking) if given.event in payload.BEFORE_CALL else nullcontext():
            from ledger.adapters._hooks.events import handle

            reason, notice = handle(options, given)
        # Saying "allow" would skip the user's own permission prompt, so an allowed call gets no answer.
        if reason:
            answer = {"hookEventName": given.event, "permissionDecision": "deny", "permissionDecisionReason": reason}
            print(json.dumps({"hookSpecificOutput": answer}), flush=True)
        elif notice:
            print(json.dumps({"systemMessage": notice}), flush=True)
    except BaseException as error:
        known = isinstance(error, LedgerError | flags.UsageError)
        return _fault(str(error) if known else f"{type(error).__name__}: {error}", blocking)
    return 0


def _has_refusal(batch: payload.Payload) -> bool:
    """Most batches have none, and then the agent should not wait for the ledger to load."""
    from ledger.adapters._hooks.endings import refusals

    return bool(refusals(batch))


def _fault(cause: str, blocking: bool) -> int:
    lead = "the call is blocked, because it could not be checked and recorded" if blocking else "the hook failed"
    shown = spelled_out(cause[:4000], lines=True)
    with suppress(OSError, ValueError):
        print(f"ledger: {lead}: {shown}", file=sys.stderr, flush=True)
    return _BLOCKED if blocking else _FAILED


@contextmanager
def _in_time(blocking: bool) -> Iterator[None]:
    """End the process if the block outlasts our patience."""
    timer = threading.Timer(PATIENCE_SECONDS, _give_up, [blocking])
    timer.start()
    # No Python thread runs while a condition or a pattern holds the interpreter's lock. This watchdog needs no lock.
    # It exits with 1, which the installed command line turns into a block.
    faulthandler.dump_traceback_later(PATIENCE_SECONDS * 1.2, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        timer.cancel()


def _give_up(blocking: bool) -> None:
    # The main thread may be waiting inside a database driver, where no signal handler runs.
    os._exit(_fault(f"no answer within {PATIENCE_SECONDS} s; is the store locked or unreachable?", blocking))
