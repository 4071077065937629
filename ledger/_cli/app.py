"""Finding the command, running it, and turning what goes wrong into a message and an exit code."""

import io
import os
import pkgutil
import sys
from importlib import import_module

import typer

from ledger._cli import commands
from ledger._cli.terminal import complain
from ledger._errors import ConfigurationError, LedgerError

GROUPS = ("Start", "Read", "Investigate", "Govern", "Recover", "Prove", "Connect", "Maintain")


def build(only: str | None = None) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    found = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}
    modules = {
        name: import_module(f"{commands.__name__}.{found[name]}")
        for name in ([only] if only in found else found)
        if name
    }
    for name, module in sorted(modules.items(), key=lambda item: GROUPS.index(item[1].GROUP)):
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, rich_help_panel=module.GROUP, no_args_is_help=True)
        else:
            app.command(name, rich_help_panel=module.GROUP)(module.command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"execution-ledger {version('execution-ledger')}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Print the version."),
) -> None:
    """What did the agent do, who allowed it, did it take effect, and can you prove it?

    Exit codes: 0 fine, 1 a finding or a failure, 2 wrong usage, 3 nothing proven.
    """


def run(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            build(arguments[0] if arguments else None)(arguments, prog_name="ledger")
        finally:
            sys.stdout.flush()
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except LedgerError as error:
        complain(str(error))
        return 2 if isinstance(error, ConfigurationError) else 1
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        return 1
    return 0
