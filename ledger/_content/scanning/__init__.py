"""Finding secrets in text.

`search` makes one pass for telling words, and at each asks `assignments`, `arguments` or `shapes` what stands there.
`fields` does the like for a structure. They judge by `names` and `looks`. Then `literals` cuts what was
found in text down to what may be hidden, and asks `running` what a shell could run. `binary` reads bytes as text.

A finder does a bounded amount of work for each word, or work that the next word does not repeat, so time is linear.
"""

import re
from functools import cache
from typing import Literal, NamedTuple

MASK = "[REDACTED]"

pattern = cache(re.compile)
"""Patterns are compiled at first use: a hook is a new process for each call, and most calls need none."""


class Found(NamedTuple):
    start: int
    end: int
    kind: Literal["bare", "quoted", "block", "declared"] = "bare"
    """A block is a private key, checked from end to end. What is declared matched a user's own pattern."""
