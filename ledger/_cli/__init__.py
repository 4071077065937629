"""The `ledger` command. Each module of `commands` is one command, and only the one that is asked for is imported."""

import gc
import os
import sys
from typing import NoReturn


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:2] in (["hook", "claude-code"], ["hook", "codex"]) and {"--help", "-h"}.isdisjoint(arguments):
        _run_hook(arguments[1:])
    try:
        from ledger._cli.app import run

        sys.exit(run(arguments))
    except KeyboardInterrupt:
        sys.exit(130)


def _run_hook(arguments: list[str]) -> NoReturn:
    """A hook runs on every tool call of a coding agent, so its process skips all that only a long life needs."""
    gc.disable()
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # Looking for them reads the metadata of every package.
    from ledger.adapters._hooks import entry

    # The store is closed and the answer flushed. Taking the interpreter apart would only keep the agent waiting.
    os._exit(entry.main(arguments))
