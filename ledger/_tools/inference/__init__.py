"""What a shell command seems to do, from its text alone. It is for the record, and no policy is told of it."""

from typing import Literal, NamedTuple

from ledger._domain.findings import CheckStatus
from ledger._domain.result import Ending, Trait


class Inferred(NamedTuple):
    traits: tuple[Trait, ...] = ()
    files: tuple[str, ...] = ()
    """Those that it names as ones to write, move or delete."""


class Judged(NamedTuple):
    name: str
    """The runner with its arguments, such as `go test ./...`."""
    status: CheckStatus
    basis: Literal["exit code", "summary"]


def infer(command: str) -> Inferred:
    return Inferred()


def judge(command: str, status: Ending, output: str) -> list[Judged]:
    """A verdict for each test run or linter in the command, where there is evidence for one."""
    return []
