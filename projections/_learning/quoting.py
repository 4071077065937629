"""Recorded text inside a sentence of ours, which a model may read. It must stay recognisable as data."""

import json
import re
from typing import Any

from ledger._domain.text import spelled_out

_PLAIN = re.compile(r"[A-Za-z_][\w.\[\]-]{0,60}", re.ASCII)


def quoted(value: Any, length: int = 120) -> str:
    """As JSON on one line, so that it can close neither its quotes nor a tag or a fence around the sentence."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > length:
        value = f"{text[: length - 1]}…"
    spelled = json.dumps(value, ensure_ascii=False)
    return spelled_out(re.sub(r"[<>`]", lambda found: f"\\u{ord(found[0]):04x}", spelled))


def named(name: str) -> str:
    """A model may make up the name of a tool or an argument, so any but a plain one is quoted."""
    return name if _PLAIN.fullmatch(name) else quoted(name, 60)
