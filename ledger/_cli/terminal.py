"""Printing. Recorded text goes through `plain`, so it can never act as an escape sequence or as markup."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from ledger._domain.text import spelled_out

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text


def plain(text: object, *, lines: bool = False) -> str:
    return spelled_out(str(text), lines=lines)


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def complain(message: str) -> None:
    # That nobody reads the messages is no reason to stop the work. With no stderr, `print` would use stdout.
    with suppress(OSError):
        if sys.stderr:
            print(f"ledger: {plain(message, lines=True)}", file=sys.stderr)


def as_json_text(value: Any, *, indent: int | None = None) -> str:
    """ASCII only, since JSON lets through controls that a terminal would obey."""
    return json.dumps(value, indent=indent, default=_fields).replace("\x7f", "\\u007f")


def _fields(model: Any) -> Any:
    if is_dataclass(model):
        return {field.name: getattr(model, field.name) for field in fields(model)}
    return model.model_dump(mode="json")


def print_json(value: Any, *, compact: bool = False) -> None:
    print(as_json_text(value, indent=None if compact else 2))


def print_lines(lines: Iterable["Text"]) -> None:
    """Never wrapped, and in colour only on a terminal."""
    for line in lines:
        if console().is_terminal:
            console().print(line, soft_wrap=True)
        else:
            print(line.plain)


def show(view: Any, form: str = "text") -> None:
    """Print a projection. Any form but text and json is the name of its method that writes that form."""
    if form == "json":
        print_json(view)
    elif form != "text":
        print(getattr(view, form)(), end="")
    elif console().is_terminal:
        console().print(view)
    else:
        from projections._display.inert import as_text

        print(as_text(view))


@contextmanager
def progress(doing: str, *, wanted: bool = True) -> Iterator[Callable[[int, int | None], None]]:
    """A bar on stderr, if that is a terminal. It only pulses until it is told how much is done, of what total."""
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def log_to_stderr() -> None:
    """For a command that runs for long, and tells what happens meanwhile."""
    import logging

    class ToStderr(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            with suppress(OSError):  # Whoever started us may close the pipe.
                complain(self.format(record))

    log = logging.getLogger("ledger")
    log.addHandler(ToStderr())
    log.setLevel(logging.INFO)
