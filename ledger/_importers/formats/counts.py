"""Reading a log's counts of tokens and of milliseconds."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ledger._domain.speech import Tokens
from ledger._importers.facts import Noted
from ledger._importers.formats.fields import mapping, name

MISCOUNTED = "a count of tokens cannot be read, so the usage and cost may be too low"

_LARGEST = 2**38
_OF_TOKENS = re.compile(r".*(?:_t|T)okens|llm\.token_count\..*|input|output|cached|tool|thoughts|reasoning|read|write")


def counts(holder: Any, *keys: str) -> list[int]:
    """Zero for what is absent or no count."""
    found = map(mapping(holder).get, keys)
    return [one if type(one) is int and 0 <= one < _LARGEST else int(_number(one, _LARGEST) or 0) for one in found]


def miscounted(usage: Any, line: int) -> Iterator[Noted]:
    if is_miscounted(mapping(usage)):
        yield Noted(line, MISCOUNTED)


def is_miscounted(usage: dict[str, Any], depth: int = 3) -> bool:
    """Whether it has a count of tokens that `counts` would take for zero."""
    for key, value in usage.items():
        if value is None or (type(value) is int and 0 <= value < _LARGEST):
            continue
        if isinstance(value, dict):
            if depth and is_miscounted(value, depth - 1):
                return True
        elif _OF_TOKENS.fullmatch(key) and _number(value, _LARGEST) is None:
            return True
    return False


def tokens_within(prompt: int, output: int, cache_read: int, cache_write: int = 0) -> Tokens:
    """For a source whose count of the prompt includes what was cached."""
    return Tokens(max(0, prompt - cache_read - cache_write), output, cache_read, cache_write)


def tokens_of(usage: Any) -> Tokens | None:
    """OpenAI's count of the prompt includes what was cached, and Anthropic's does not."""
    usage = mapping(usage)
    if "prompt_tokens" in usage or "completion_tokens" in usage:
        prompt, output, written = counts(usage, "prompt_tokens", "completion_tokens", "cache_creation_input_tokens")
        (read,) = counts(usage.get("prompt_tokens_details"), "cached_tokens")
        return tokens_within(prompt, output, read, written)
    if "input_tokens_details" in usage:
        prompt, output = counts(usage, "input_tokens", "output_tokens")
        return tokens_within(prompt, output, *counts(usage["input_tokens_details"], "cached_tokens"))
    if "input_tokens" not in usage and "output_tokens" not in usage:
        return None
    told = counts(usage, "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    (for_an_hour,) = counts(usage.get("cache_creation"), "ephemeral_1h_input_tokens")
    return Tokens(*told)._replace(cache_write_1h=min(told[3], for_an_hour))


def microseconds(milliseconds: Any, since: Any = 0) -> int | None:
    end, start = _number(milliseconds, 10**14), _number(since, 10**14)
    return round((end - start) * 1000) if end is not None and start is not None and end >= start else None


def _number(value: Any, limit: int) -> float | None:
    if value is None:
        return None
    with suppress(ValueError):
        if 0 <= (number := float(name(value) or "")) < limit:
            return number
    return None
