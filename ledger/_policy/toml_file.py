"""Reading a TOML file that a person wrote: a policy, or a map of tools."""

import re
import tomllib
from collections.abc import Collection, Iterable
from typing import Any

from ledger._encoding import decode_text
from ledger._errors import ConfigurationError


def read_text(path: str, what: str) -> str:
    """UTF-8, or UTF-16 with a byte order mark, as Windows tools write it."""
    try:
        with open(path, "rb") as file:
            data = file.read()
        text = decode_text(data)
    except OSError as error:
        raise ConfigurationError(f"cannot read the {what} {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigurationError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise ConfigurationError(f"{path}: this is not UTF-8 text; save the file as UTF-8")
    return text.replace("\r\n", "\n")


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        found = re.search(r"at line (\d+), column (\d+)", str(error))
        # The cause is often invisible, such as a no-break space or a curly quote.
        near = text.split("\n")[int(found[1]) - 1][int(found[2]) - 1 :][:20] if found else ""
        place, hint = f"{name}:{found[1]}" if found else name, f", at {near!a}" if near else ""
        raise ConfigurationError(f"{place}: this is not valid TOML: {error}{hint}") from None


def choose(word: str, known: Collection[str], what: str) -> None:
    if word not in known:
        raise ConfigurationError(f"unknown {what} {word!r}{suggestion(word, known)}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    from difflib import get_close_matches

    choices = sorted(known)
    if near := get_close_matches(word.lower(), choices, 1):
        return f"; did you mean {near[0]!r}?"
    return f"; choose from {', '.join(choices)}" if choices else ""
