"""The turns of a rollout: which model worked in each, and what its responses used."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ledger._importers.facts import Used
from ledger._importers.formats.counts import counts, microseconds, tokens_within
from ledger._importers.formats.fields import mapping, name

COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_SHORTEST_ID = 20
"""Early versions numbered their turns, and began again with each resume."""


class Turns:
    """A fork's file repeats the ids of its origin's turns, so they tell what is a copy."""

    def __init__(self, provider: str | None = None, model: str | None = None) -> None:
        self._provider, self._model = provider, model
        self._turn: str | None = None
        self._said: Counter[int] = Counter()
        self._total: list[int] | None = None

    def enter(self, context: dict[str, Any]) -> None:
        self._model, turn = name(context.get("model"), self._model), name(context.get("turn_id")) or ""
        if len(turn) >= _SHORTEST_ID and turn != self._turn:
            self._turn = turn
            self._said.clear()

    def identity(self, text: str) -> str | None:
        """Of the next message with this text."""
        if self._turn is None:
            return None
        self._said[hash(text)] += 1
        return f"{self._turn}:{self._said[hash(text)]}"

    def counted(self, event: dict[str, Any], time: str | None) -> Iterator[Used]:
        """A count is a running total. It is told again whenever the rate limits change."""
        info = mapping(event.get("info"))
        total, last = (counts(info.get(key), *COUNTS) for key in ("total_token_usage", "last_token_usage"))
        if not any(total) or total == self._total:
            return
        grown = [now - then for now, then in zip(total, self._total or total, strict=True)]
        # A resumed session may count from zero, and a fork from where its origin stood.
        used = grown if any(grown) and min(grown) >= 0 and total != last else last if any(last) else total
        self._total = total
        identity = self._turn and f"{self._turn}:{total[0]}:{total[1]}"
        tokens = tokens_within(*used)
        yield Used(identity=identity, model=self._model, provider=self._provider, tokens=tokens, time=time)

    def ended(self, event: dict[str, Any], time: str | None) -> Iterator[Used]:
        if (duration := microseconds(event.get("duration_ms"))) is not None:
            yield Used(identity=self._turn, duration_us=duration, time=time)
