"""Writing recorded text into a policy file so that it means only itself."""

import re
from collections.abc import Iterable


def quoted(text: str) -> str:
    """A string literal, with escapes that TOML and CEL share."""
    escaped = (f"\\{c}" if c in '"\\' else c if c.isprintable() else _escape(c) for c in text)
    return f'"{"".join(escaped)}"'


def _escape(character: str) -> str:
    code = ord(character)
    return "\\n" if character == "\n" else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def toml_list(texts: Iterable[str]) -> str:
    items = [quoted(text) for text in sorted(texts)]
    if sum(map(len, items)) <= 80:
        return f"[{', '.join(items)}]"
    return "[\n" + "".join(f"    {item},\n" for item in items) + "]"


def toml_expression(source: str) -> str:
    """CEL whose own literals are already `quoted`. A literal string spares it a second round of backslashes."""
    if "'" not in source and "\n" not in source:
        return f"'{source}'"
    return f"'''\n{source}\n'''" if "'''" not in source else quoted(source)


def command_pattern(words: Iterable[str]) -> str:
    """The pattern that matches just this command."""
    return " ".join(
        word if re.fullmatch(r"[\w@%+=:,./~-]+", word) else "'" + word.replace("'", "'\\''") + "'" for word in words
    )
