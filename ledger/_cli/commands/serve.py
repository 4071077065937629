from contextlib import suppress
from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db
from ledger._cli.terminal import complain


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. Default: any free port.")] = 0,
    read_only: Annotated[bool, typer.Option("--read-only", help="Take no answers, and write nothing at all.")] = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Serve the web viewer, and print its address."""
    import gc
    import signal

    from ledger._server.server import serve

    def announce(url: str) -> None:
        print(url, flush=True)
        rights = "read this ledger" if read_only else "read this ledger and approve its calls"
        complain(f"open that address in a browser; whoever has it can {rights}. Ctrl-C stops the viewer")

    # A long run is many objects and no cycles. At the default, the collector takes a third of its page's time.
    gc.set_threshold(100_000)
    # So that either way of stopping seals the answers that were recorded.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(db, port=port, read_only=read_only, announce=announce)
