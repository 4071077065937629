import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, parse_duration
from ledger._cli.terminal import complain, print_json
from ledger._errors import ConfigurationError, StoreBusyError
from projections._display.inert import counted

if TYPE_CHECKING:
    from ledger._proof.checkpoint import Checkpoint

_SMALL = 50_000
"""Rereading a log of up to this many events takes less time than starting the command."""


def command(
    db: Db = DEFAULT_DB,
    every: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Seal again at this interval, such as 5s, until Ctrl-C.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="First reread every event, however long the log is.")] = False,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Accept a ledger that has replaced another one at this location.")
    ] = False,
    timestamp: Annotated[
        str | None, typer.Option(metavar="URL", help="Also get an RFC 3161 timestamp from this authority.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Sign the log, so that any later change to it shows.

    Writers that hold the key seal by themselves. This makes the signing key if this machine has none.
    """
    from ledger import Ledger
    from ledger._proof.home import Home
    from ledger._proof.sealer import Sealer
    from ledger._proof.tables import published
    from ledger._proof.timestamps import Authority
    from ledger._store import Store
    from ledger._store.location import is_served

    pause = None if every is None else parse_duration(every).total_seconds()
    if pause is not None and not 0 < pause <= 7 * 86400:
        raise ConfigurationError("--every must be longer than zero and at most a week")
    if timestamp is not None:
        Authority(timestamp)  # It refuses a bad address.
    show = partial(_show, as_json=as_json, compact=pause is not None)
    stamped = partial(_stamped, db=db, authority=timestamp, retried=pause is not None)

    if is_served(db) and not (every or full or adopt or timestamp):
        with Ledger(db) as ledger:
            show(ledger.seal())
        return
    with closing(Store(db, "write")) as store:
        sealer, home = Sealer(store), Home(store.ledger_id)
        had_key = home.can_sign
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        show(last := stamped(sealer.seal(full=full or store.head() <= _SMALL, adopt=adopt)))
        if not had_key and len(published(store)) > 1:
            complain(
                f"made a new key in {home.folder}, though another has signed this ledger; those who trust only that "
                "one will not trust this seal, so check LEDGER_HOME"
            )
        if pause is not None:
            last = _keep_sealing(lambda: stamped(sealer.seal()), show, last, pause)
            if (newest := sealer.seal()) != last:
                show(newest)


def _keep_sealing(
    seal: Callable[[], "Checkpoint"], show: Callable[["Checkpoint"], None], last: "Checkpoint", pause: float
) -> "Checkpoint":
    """Until it is interrupted. Returns the last one that was shown."""
    from ledger._store.database import ConnectionLostError

    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(pause)
            try:
                if (newest := seal()) != last:
                    show(last := newest)
            except (ConnectionLostError, StoreBusyError) as error:
                complain(f"{error}; trying again")
    return last


def _stamped(checkpoint: "Checkpoint", *, db: str, authority: str | None, retried: bool) -> "Checkpoint":
    from ledger import Ledger
    from ledger._proof.timestamps import TimestampError

    if authority is None:
        return checkpoint
    try:
        with Ledger(db, create=False, seal=False) as ledger:
            return ledger.seal(timestamp=authority)
    except TimestampError as error:
        if not retried:
            raise
        complain(f"{error}; trying again")
        return checkpoint


def _show(checkpoint: "Checkpoint", *, as_json: bool, compact: bool) -> None:
    from ledger._cli.results import Sealed

    if as_json:
        print_json(Sealed.of(checkpoint), compact=compact)
    else:
        print(f"Sealed {counted(checkpoint.size, 'event')}.")
    sys.stdout.flush()
