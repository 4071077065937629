"""The time and fresh ids: what the domain is handed because it may not fetch them."""

import os
import random
import time
from functools import lru_cache

# Ids need to differ, not to be secret, and asking the system for each takes longer than the rest of making one.
_noise = random.Random()
os.register_at_fork(after_in_child=_noise.seed)


def now() -> str:
    """The current time as a stamp."""
    second, micro = divmod(round(time.time() * 1_000_000), 1_000_000)
    return f"{_second(second)}{micro:06d}Z"


@lru_cache(maxsize=4)
def _second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.", time.gmtime(second))


def new_id() -> str:
    """A UUIDv7 (RFC 9562). Its 12 spare bits refine the time, so new ids land at the end of an index."""
    text = (int(time.time() * 4_096_000) << 64 | 2 << 62 | _noise.getrandbits(62)).to_bytes(16).hex()
    return f"{text[1:9]}-{text[9:13]}-7{text[13:16]}-{text[16:20]}-{text[20:]}"
