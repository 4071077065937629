"""One import: each log in turn, with the files that it refers to."""

import os
import random
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import get_args

from ledger._api.ledger import Ledger
from ledger._domain.result import Ending
from ledger._errors import ConfigurationError, OvertakenError
from ledger._gate.batch import Batch
from ledger._importers.detection import Detection
from ledger._importers.facts import Noted, Referred, damaged
from ledger._importers.finding import find_logs
from ledger._importers.report import ImportReport, Remark
from ledger._importers.scratch import Scratch
from ledger._importers.source import STDIN, Source, UnreadableError, open_source
from ledger._importers.writer import Parent, Writer
from ledger._tools.tool_map import ToolMap

StrPath = str | os.PathLike[str]
_MOST_RACES = 200
_REMARKS_KEPT = 1000


def import_logs(
    ledger: Ledger, paths: StrPath | Iterable[StrPath], *, tools: StrPath | None = None, complete: bool = False
) -> ImportReport:
    """Import files, folders, and standard input for `-`. What cannot be read is a remark, and the rest goes on.

    `tools` is a file that maps tools to their class, surface and target. With `complete`, what an earlier release or a
    hook missed in these logs is added, and outcomes that they misread are corrected.
    """
    if not isinstance(ledger, Ledger):
        raise ConfigurationError(f"import_logs takes an open Ledger and then the logs, not {type(ledger).__name__}")
    job = Import(ledger, ToolMap(tools), complete=complete)
    return job.run([paths] if isinstance(paths, str | os.PathLike) else paths)


class Import:
    """`on_remark` hears every remark as it is made, and `on_progress` the bytes read and the bytes in all."""

    def __init__(
        self,
        ledger: Ledger,
        tools: ToolMap,
        *,
        complete: bool = False,
        on_remark: Callable[[Remark], object] = lambda _: None,
        on_progress: Callable[[int, int], object] = lambda *_: None,
    ) -> None:
        self.ledger, self.tools, self.complete = ledger, tools, complete
        self.report = ImportReport()
        self.read: set[str] = set()
        self._on_remark, self._on_progress = on_remark, on_progress
        self._done = self._total = 0

    def remark(self, remark: Remark) -> None:
        report = self.report
        report.problems += remark.problem
        report.notes += not remark.problem
        if (report.problems if remark.problem else report.notes) <= _REMARKS_KEPT:
            report.remarks.append(remark)
        self._on_remark(remark)

    def progress(self, position: int) -> None:
        self._on_progress(self._done + position, max(self._total, self._done + position))

    def run(self, given: Iterable[StrPath]) -> ImportReport:
        paths = find_logs(map(Path, given), self.ledger._store.database.location, self.remark)
        sizes = [os.path.getsize(path) if os.path.isfile(path) else 0 for path in paths]
        self._total = sum(sizes)
        for path, size in zip(paths, sizes, strict=True):
            if os.path.realpath(path) not in self.read:
                with ExitStack() as stack:
                    if source := self.open(path, stack):
                        self._total += source.size - size
                        size = source.size
                        self._import(path, source)
            self._done += size
            self.progress(0)
        return self.report

    def open(self, path: Path, stack: ExitStack) -> Source | None:
        try:
            return stack.enter_context(open_source(path))
        except (OSError, UnreadableError) as error:
            cause = error.strerror if isinstance(error, OSError) else None
            self.remark(Remark("stdin" if path == STDIN else str(path), None, cause or str(error), True))
            return None

    def _import(self, path: Path, source: Source) -> None:
        said: dict[str, int] = {}
        for race in range(_MOST_RACES):
            with closing(Scratch()) as scratch:
                attempt = _Attempt(self, scratch, said)
                try:
                    attempt.run(path, source)
                except OvertakenError:
                    # Another importer wrote some of this first. Let it get ahead, then add whatever is left.
                    said = attempt.said
                    time.sleep(random.uniform(0, min(5, 0.05 * 2**race)))
                    continue
                finally:
                    self._count(attempt.committed)
            self.read |= attempt.read
            self.report.files += attempt.formats
            return
        self.remark(Remark(source.name, None, "other importers kept writing the same runs; import it again", True))

    def _count(self, committed: Counter[str]) -> None:
        report = self.report
        report.events += committed.total()
        report.runs += committed["run.started"]
        report.calls += committed["action.started"]
        report.corrections += committed["tool.corrected"]
        report.links += committed["tool.linked"]
        report.outcomes += Counter({ending: committed[f"tool.{ending}"] for ending in get_args(Ending)})


class _Attempt:
    """A log and its children. It starts over if a rival wins a commit."""

    def __init__(self, job: Import, scratch: Scratch, said: dict[str, int]) -> None:
        self._job, self._scratch, self._said_before = job, scratch, said
        self.said = dict(said)
        """For each file, the last line that was remarked on."""
        self.read: set[str] = set()
        self.formats: Counter[str] = Counter()
        self._queue: deque[tuple[Path, Parent | None]] = deque()
        self._name, self._folder = "", ""
        self.committed: Counter[str] = Counter()
        gate = job.ledger._local
        batch = Batch(gate, self.committed)
        self._writer = Writer(batch, scratch, gate, job.tools, self._note, self._refer, job.complete)

    def run(self, path: Path, source: Source) -> None:
        self._folder = os.path.realpath(path.parent)
        self.read.add(os.path.realpath(path))
        self._read(path, source, None, self._job.progress)
        while self._queue:
            path, parent = self._queue.popleft()
            with ExitStack() as stack:
                if child := self._job.open(path, stack):
                    self._read(path, child, parent, lambda _: None)
        self._writer.close()

    def _read(self, path: Path, source: Source, parent: Parent | None, progress: Callable[[int], None]) -> None:
        self._name = source.name
        contents = self._writer.contents
        contents.file = {"file": contents.text(source.full_name), "sha256": source.sha256()}
        detection, position = Detection(source, path, self._scratch), 0
        for facts in detection.parts():
            if detection.reader:
                contents.file["format"] = detection.reader.name
            try:
                self._writer.write(facts, parent)
            except RecursionError:
                self._note(damaged(detection.line, "it is nested too deeply to read"))
            if source.position != position:
                progress(position := source.position)
        self._writer.end_file()
        if detection.reader:
            self.formats[detection.reader.name] += 1

    def _note(self, noted: Noted) -> None:
        line = noted.line or 0
        if line > self._said_before.get(self._name, -1):
            self.said[self._name] = max(line, self.said.get(self._name, 0))
            self._job.remark(Remark(self._name, noted.line, noted.cause, noted.problem))

    def _refer(self, referred: Referred, parent: Parent | None) -> None:
        real = os.path.realpath(referred.path)
        if not Path(real).is_relative_to(self._folder):
            self._note(damaged(referred.line, f"it refers to {referred.path}, outside its folder, which is not read"))
        elif not os.path.isfile(real):
            self._note(Noted(referred.line, f"it refers to {referred.path}, which is not there"))
        elif real not in self.read:
            self.read.add(real)
            self._queue.append((referred.path, parent))
