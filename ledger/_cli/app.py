"""Finding the command, running it, and turning what goes wrong into a message and an exit code."""

import glob
import io
import keyword
import os
import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Annotated, Any

import typer

from ledger._cli import bundles, help
from ledger._cli.options import DEFAULT_DB
from ledger._cli.terminal import complain
from ledger._errors import ConfigurationError, LedgerError, NoLedgerError

TASKS = {
    "Start": ("demo", "import"),
    "Read": ("runs", "receipt", "chain", "metrics", "tools", "events", "serve"),
    "Investigate": ("search", "timeline", "changes", "touched", "secrets", "claims", "diff"),
    "Learn": ("patterns", "lessons", "evaluate", "assert"),
    "Govern": ("approvals", "approve", "reject", "policy"),
    "Connect": ("mcp", "hook", "token"),
    "Recover": ("doubts", "resolve", "cancel", "undo"),
    "Prove": ("verify", "export", "seal", "checkpoint", "key"),
    "Maintain": ("erase", "subject", "hold", "retention", "copy", "restore", "rebuild"),
}
_CUT_OFF = 141
"""What a shell reports of a program that SIGPIPE ended."""


class _Command(help.Command):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.name in bundles.READERS:
            self.params += bundles.flags()

    def invoke(self, ctx: Any) -> Any:
        try:
            with bundles.unpacked(ctx.params) if self.name in bundles.READERS else nullcontext():
                return super().invoke(ctx)
        except BrokenPipeError:
            # Typer would exit with 1, which is a finding. And 0 would pass a check that never finished.
            raise typer.Exit(_CUT_OFF) from None


def build(only: str | None = None) -> typer.Typer:
    """With the name of a command, no other is imported."""
    app = typer.Typer(
        cls=help.Group,
        callback=_root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )
    tasks = {name: task for task, names in TASKS.items() for name in names}
    for name in [only] if only and only in tasks else tasks:
        module = import_module(f"ledger._cli.commands.{name}{'_' * keyword.iskeyword(name)}")
        if hasattr(module, "app"):
            for subcommand in module.app.registered_commands:
                subcommand.cls = _Command
            app.add_typer(module.app, name=name, cls=help.Group, rich_help_panel=tasks[name], no_args_is_help=True)
        else:
            app.command(name, cls=_Command, rich_help_panel=tasks[name])(module.command)
    return app


def _show_version(context: typer.Context, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        from importlib.metadata import version

        print(f"execution-ledger {version('execution-ledger')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Govern an AI agent's tool calls, and keep a provable record of them.

    Start with `ledger demo`. Each command has its own --help.

    The exit code is 0 for success, 1 for a finding or a failure, 2 for wrong usage, and 3 if nothing is proven.
    """


def run(arguments: list[str]) -> int:
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = _exit_code(arguments)
    try:
        sys.stdout.flush()
    except OSError as error:
        # The interpreter flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            complain(f"cannot write the output: {error.strerror}")
            return code or 1
    return code


def _exit_code(arguments: list[str]) -> int:
    # A shell completes each name apart.
    program = "execution-ledger" if os.path.basename(sys.argv[0]) == "execution-ledger" else "ledger"
    try:
        build(arguments[0] if arguments else None)(arguments, prog_name=program)
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    except LedgerError as error:
        complain(f"{error}{_where_else(error)}")
        return 2 if isinstance(error, ConfigurationError) else 1
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        return 1
    return 0


def _where_else(error: LedgerError) -> str:
    """For someone who is in the wrong folder, or has only run the demo."""
    default = os.path.realpath(DEFAULT_DB)
    if not isinstance(error, NoLedgerError) or error.address != default or os.path.exists(default):
        return ""
    nearby = min(glob.glob("ledger*.db"), key=len, default=None)
    return "; name one with --db or LEDGER_DB" + (f", such as {nearby}" if nearby else "")
