"""What the timeline, the touches and the diff word alike."""

import json
from typing import Any

from rich.text import Text

from ledger._cli.terminal import plain

GOAL_OUTCOMES = {True: ", goal achieved", False: ", goal missed", None: ""}


def styled(words: str, style: str = "") -> Text:
    return Text(plain(words), style)


def json_excerpt(value: Any, length: int | None = None) -> str:
    words = json.dumps(value, ensure_ascii=False)
    return words if length is None or len(words) <= length else f"{words[: length - 1]}…"
