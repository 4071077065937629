"""What is known of shell text before it runs."""

import re
from typing import NamedTuple

# Marks for the parts of a word that are known only when the command runs. No shell text that we read holds them.
ANY = "\x01"
"""An expansion outside quotes. It may become no word, or several."""
TEXT = "\x05"
"""An expansion in quotes, or of a number: any text, within one word."""
NAME = "\x06"
"""A wildcard: part of one file's name."""
UNKNOWN = re.compile(f"[{ANY}{TEXT}{NAME}]")

Words = tuple[str, ...]


class Unreadable(Exception):
    """What the text runs is not certain. The message says why, and quotes nothing of the text."""

    def __init__(self, why: str = "the target is not shell text that can be parsed with certainty") -> None:
        super().__init__(why)


class Command(NamedTuple):
    words: Words
    """As the program gets them. There are none if the command only redirects."""
    reads: Words = ()
    writes: Words = ()
    """The files that it is redirected from and to, also by a group or loop around it."""
    stdin: str | None = None
    """The text of its here-documents and here-strings."""
    fed_by: Words = ()
    """The simple command whose output is piped straight into it. A mark stands for a function or a group."""
    marks_are_files: bool = False
    """Each mark in its words stands for a path that `find` came upon."""

    @property
    def program(self) -> str:
        # Some file systems find `RM` when asked for it.
        return self.words[0].rpartition("/")[2].lower() if self.words else ""


class Script(NamedTuple):
    commands: tuple[Command, ...]
    """Every command, including those in substitutions. Each expansion is a mark."""
    readings: tuple[Command, ...]
    """The same, once for each value that the text itself gives their variables, and with `{a,b}` spelt out."""
    assigns: bool
    """It sets a variable or defines a function."""
    evaluates: bool
    """It computes with variables, as `$((i + 1))` does. That can set them, or run a command that one holds."""


def expands(*words: str) -> bool:
    """Whether any of them holds an expansion. A wildcard is none."""
    return any(ANY in word or TEXT in word for word in words)


def require(fact: object) -> None:
    if not fact:
        raise Unreadable
