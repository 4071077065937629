"""What the conditions of a rule share."""

from collections.abc import Callable
from typing import NamedTuple

FieldPath = tuple[str, ...]
"""`input.order.total` is `("order", "total")`, and the input as a whole is `()`."""


class CannotTell(Exception):
    """A condition could not be judged. The message says why, and quotes nothing of the call."""


class Gaps(NamedTuple):
    """What the record of a past call lacks. A live call lacks nothing."""

    field: Callable[[FieldPath], bool] = lambda _: False
    targets: bool = False
    cwd: bool = False


NO_GAPS = Gaps()
