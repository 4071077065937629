"""The log in other tools' formats. Each format is one module with a function `write(extract, file)`."""

from collections.abc import Callable, Collection
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from ledger._errors import ConfigurationError

if TYPE_CHECKING:
    from projections._extract import Extract

_RANGE = frozenset({"--run", "--since", "--until"})
_FILTERS = _RANGE | {"--agent", "--with-children", "--tool", "--label"}
_BUNDLE = _RANGE | {"--agent", "--no-content", "--complete"}
_CALLS = _FILTERS | {"--no-content", "--any-step", "--changed-state"}
_SPLIT = _FILTERS | {"--split", "--test-share"}
_CHOICE = _SPLIT | {"--outcome", "--min-score", "--max-score"}


class Format(NamedTuple):
    module: str
    unit: str
    """What the number that `write` returns counts."""
    honours: frozenset[str] = _FILTERS | {"--no-content"}
    needs: frozenset[str] = frozenset()
    suffix: str | None = None
    """A file with this ending gets this format unless another is named."""
    binary: bool = False
    seals: bool = False
    """It signs what is not sealed yet, if it may write."""
    every_type: bool = False
    """It also holds events of types that this release does not know."""

    def write(self, extract: "Extract", file: BinaryIO) -> int:
        writer: Callable[[Extract, BinaryIO], int] = import_module(self.module).write
        count = writer(extract, file)
        if not self.every_type and (unknown := extract.passed_over()):
            extract.notes.append(f"events of a type that this release does not know: {unknown:,}; only jsonl has them")
        # Where each run is an example of its own, as in training data, a child is no part of its parent's.
        if {"--with-children", "--no-content"} <= self.honours:
            extract.notes += _children_left_out(extract)
        if extract.untimed:
            extract.notes.append(
                f"records left out of the range because their source gave no time: {extract.untimed:,}"
            )
        return count


def _children_left_out(extract: "Extract") -> list[str]:
    calls, writes = extract.children_left_out()
    names = ", ".join(name for name, _ in calls.most_common(5)) + ", …" * (len(calls) > 5)
    note = f"calls left out because a child agent ({names}) made them: {calls.total():,}"
    return [f"{note}, of which {writes:,} changed state or may have; --with-children adds them"] if calls else []


FORMATS = {
    "jsonl": Format("projections._exports.jsonl", "event", _FILTERS | {"--no-content", "--subject"}, every_type=True),
    "csv": Format("projections._exports.spreadsheet", "call", _CALLS, suffix=".csv"),
    "xlsx": Format("projections._exports.workbook.filling", "call", _CALLS, suffix=".xlsx", binary=True),
    "ocsf": Format("projections._exports.ocsf", "call", _CALLS),
    "prov": Format("projections._exports.prov", "record"),
    "episodes": Format("projections._exports.episodes", "episode", _CHOICE),
    "messages": Format("projections._exports.messages", "chat", _CHOICE),
    "preferences": Format("projections._exports.preferences", "pair", _SPLIT | {"--min-score", "--max-score"}),
    "unpaired": Format("projections._exports.unpaired", "label", _CHOICE),
    "parquet": Format("projections._exports.parquet", "step", _CHOICE, suffix=".parquet", binary=True),
    "bundle": Format("projections._exports.bundle", "event", _BUNDLE, suffix=".bundle", seals=True, every_type=True),
    "html": Format("projections._exports.html", "page", frozenset({"--run"}), frozenset({"--run"}), suffix=".html"),
}


def choose(name: str | None, path: str | None, flags: Collection[str]) -> Format:
    """The format that is asked for, if it can honour each of the flags that were given."""
    implied = next((n for n, f in FORMATS.items() if f.suffix and (path or "").lower().endswith(f.suffix)), None)
    if name is None or (name, implied) == ("episodes", "parquet"):
        name = implied or "jsonl"
    if name not in FORMATS:
        raise ConfigurationError(f"there is no format {name!r}; choose one of {', '.join(FORMATS)}")
    chosen = FORMATS[name]
    if refused := [flag for flag in flags if flag not in chosen.honours]:
        raise ConfigurationError(f"--format {name} cannot honour {' or '.join(refused)}")
    if lacking := sorted(chosen.needs.difference(flags)):
        raise ConfigurationError(f"--format {name} needs {' and '.join(lacking)}")
    return chosen
