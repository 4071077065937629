import signal
import sys
import time
from contextlib import closing, suppress
from typing import Annotated

import typer

from ledger._cli.options import (
    DEFAULT_DB,
    Db,
    Json,
    parse_duration,
)
from ledger._cli.terminal import complain, print_json
from ledger._errors import ConfigurationError, StoreBusyError
from projections._display.inert import counted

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
    from ledger._cli.results import Sealed
    from ledger._proof.checkpoint import Checkpoint
    from ledger._proof.home import Home
    from ledger._proof.sealer import Sealer
    from ledger._proof.tables import published
    from ledger._proof.timestamps import Authority, TimestampError
    from ledger._store import Store
    from ledger._store.database import ConnectionLostError
    from ledger._store.location import is_served

    pause = None if every is None else parse_duration(every).total_seconds()
    if pause is not None and not 0 < pause <= 7 * 86400:
        raise ConfigurationError("--every must be longer than zero and at most a week")

    if timestamp is not None:
        Authority(timestamp)

    def stamped(checkpoint: Checkpoint) -> Checkpoint:
        if timestamp is None:
            return checkpoint
        try:
            with Ledger(db, create=False, seal=False) as ledger:
                return ledger.seal(timestamp=timestamp)
        except TimestampError as error:
            if pause is None:
                raise
            complain(f"{error}; trying again")
            return checkpoint

    def show(checkpoint: Checkpoint) -> None:
        if as_json:
            print_json(Sealed.of(checkpoint), compact=pause is not None)
        else:
            print(f"Sealed {counted(checkpoint.size, 'event')}.")
        sys.stdout.flush()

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
        if pause is None:
            return
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(pause)
                try:
                    if (newest := stamped(sealer.seal())) != last:
                        show(last := newest)
                except (ConnectionLostError, StoreBusyError) as error:
                    complain(f"{error}; trying again")
        if (newest := sealer.seal()) != last:
            show(newest)
