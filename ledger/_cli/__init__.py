"""The `ledger` command. Each module of `commands` is one command, and only the one that is asked for is imported."""

import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:2] in (["hook", "claude-code"], ["hook", "codex"]) and {"--help", "-h"}.isdisjoint(arguments):
        from ledger._cli import hook_process

        hook_process.run(arguments[1:])
    try:
        from ledger._cli.app import run

        sys.exit(run(arguments))
    except KeyboardInterrupt:
        sys.exit(130)
