"""The time and fresh ids: what the domain is handed because it may not fetch them."""

import os
import time

from ledger._domain.times import stamp_of


def now() -> str:
    """The current time as a stamp."""
    return stamp_of(time.time())


def after(milliseconds: int) -> str:
    """The stamp that lies this far ahead."""
    return stamp_of(time.time() + milliseconds / 1000)


def new_id() -> str:
    """A UUIDv7 (RFC 9562). Its 12 spare bits refine the time, so new ids land at the end of an index."""
    ticks = f"{int(time.time() * 4_096_000):015x}"
    noise = os.urandom(8).hex()
    return f"{ticks[:8]}-{ticks[8:12]}-7{ticks[12:]}-{_VARIANT[noise[0]]}{noise[1:4]}-{noise[4:]}"


_VARIANT = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))
