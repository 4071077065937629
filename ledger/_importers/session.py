"""One import: each log in turn, with the files that it refers to."""

import os
import random
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import get_args

from ledger._api.ledger import Ledger
from ledger._domain.result import Ending
from ledger._errors import OvertakenError
from ledger._gate.batch import Batch, Owner
from ledger._importers.detection import Detection
from ledger._importers.facts import Fact, Noted, Referred, damaged
from ledger._importers.finding import find_logs
from ledger._importers.options import checked_options
from ledger._importers.report import ImportReport, Remark
from ledger._importers.scratch import Scratch
from ledger._importers.source import STDIN, Source, UnreadableError, open_source
from ledger._importers.writer import Parent, Writer
from ledger._tools.tool_map import ToolMap

StrPath = str | os.PathLike[str]
_MOST_RACES = 200
_REMARKS_KEPT = 1000


class Import:
    """`on_remark` hears every remark as it is made, and `on_progress` the bytes read and the bytes in all."""

    def __init__(
        self,
        ledger: Ledger,
        tools: ToolMap,
        *,
        complete: bool = False,
        agent: str | None = None,
        labels: Mapping[str, str] | None = None,
        owner: Owner | None = None,
        on_remark: Callable[[Remark], object] = lambda _: None,
        on_progress: Callable[[int, int], object] = lambda *_: None,
    ) -> None:
        self.ledger, self.tools, self.owner = ledger, tools, owner
        self.options = checked_options(complete, agent, labels, ledger._gate.conversing.keeps_messages)
        self.report = ImportReport()
        self.read: set[str] = set()
        self.on_open: Callable[[Source], object] = lambda _: None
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

    @property
    def store(self) -> str:
        """It may lie among the logs."""
        return os.devnull if self.ledger._remote else self.ledger._store.database.location

    def run(self, given: Iterable[StrPath]) -> ImportReport:
        paths = find_logs(map(Path, given), self.store, self.remark)
        sizes = [os.path.getsize(path) if os.path.isfile(path) else 0 for path in paths]
        self._total = sum(sizes)
        for path, size in zip(paths, sizes, strict=True):
            if os.path.realpath(path) not in self.read:
                with ExitStack() as stack:
                    if source := self.open(path, stack):
                        self._total += source.size - size
                        size = source.size
                        self.record(source.name, partial(Attempt.run, path=path, source=source))
            self._done += size
            self.progress(0)
        return self.report

    def open(self, path: Path, stack: ExitStack) -> Source | None:
        try:
            self.on_open(source := stack.enter_context(open_source(path)))
            return source
        except (OSError, UnreadableError) as error:
            cause = error.strerror if isinstance(error, OSError) else None
            self.remark(Remark("stdin" if path == STDIN else str(path), None, cause or str(error), True))
            return None

    def record(self, name: str, feed: Callable[["Attempt"], None]) -> None:
        """`feed` tells an attempt all of one log, as often as it is asked to."""
        said: dict[str, int] = {}
        for race in range(_MOST_RACES):
            with closing(Scratch()) as scratch:
                attempt = Attempt(self, scratch, said)
                try:
                    feed(attempt)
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
        self.remark(Remark(name, None, "other importers kept writing the same runs; import it again", True))

    def _count(self, committed: Counter[str]) -> None:
        report = self.report
        report.events += committed.total()
        report.runs += committed["run.started"]
        report.calls += committed["action.started"]
        report.corrections += committed["tool.corrected"]
        report.links += committed["tool.linked"]
        report.outcomes += Counter({ending: committed[f"tool.{ending}"] for ending in get_args(Ending)})


class Attempt:
    """A log and its children. It starts over if a rival wins a commit."""

    def __init__(self, job: Import, scratch: Scratch, said: dict[str, int]) -> None:
        self._job, self.scratch, self._said_before = job, scratch, said
        self.said = dict(said)
        """For each file, the last line that was remarked on."""
        self.read: set[str] = set()
        self.formats: Counter[str] = Counter()
        self._queue: deque[tuple[Path, Parent | None]] = deque()
        self._name, self._folder = "", ""
        self.committed: Counter[str] = Counter()
        self.refer: Callable[[Referred, Parent | None], object] = self._refer

    @cached_property
    def _writer(self) -> Writer:
        job, gate = self._job, self._job.ledger._local
        batch = Batch(gate, self.committed, job.owner)
        return Writer(batch, self.scratch, gate, job.tools, self.note, self.refer, job.options)

    def run(self, path: Path, source: Source) -> None:
        self._folder = os.path.realpath(path.parent)
        self.read.add(os.path.realpath(path))
        self._read(path, source, None, self._job.progress)
        while self._queue:
            path, parent = self._queue.popleft()
            with ExitStack() as stack:
                if child := self._job.open(path, stack):
                    self._read(path, child, parent, lambda _: None)
        self.close()

    def _read(self, path: Path, source: Source, parent: Parent | None, progress: Callable[[int], None]) -> None:
        self.begin_file(source.name, source.full_name, source.sha256())
        detection, position = Detection(source, path, self.scratch), 0
        for facts in detection.parts():
            if detection.reader:
                self.name_format(detection.reader.name)
            try:
                self.write(facts, parent)
            except RecursionError:
                self.note(damaged(detection.line, "it is nested too deeply to read"))
            if source.position != position:
                progress(position := source.position)
        self.end_file()

    def begin_file(self, name: str, full_name: str, sha256: str) -> None:
        self._name, contents = name, self._writer.contents
        contents.file = {"file": contents.text(full_name), "sha256": sha256}

    def name_format(self, name: str) -> None:
        self._writer.contents.file["format"] = name

    def write(self, facts: Iterable[Fact], parent: Parent | None) -> None:
        self._writer.write(facts, parent)

    def end_file(self) -> None:
        self._writer.end_file()
        if name := self._writer.contents.file.get("format"):
            self.formats[name] += 1

    def close(self) -> None:
        self._writer.close()

    def note(self, noted: Noted) -> None:
        line = noted.line or 0
        if line > self._said_before.get(self._name, -1):
            self.said[self._name] = max(line, self.said.get(self._name, 0))
            self._job.remark(Remark(self._name, noted.line, noted.cause, noted.problem))

    def _refer(self, referred: Referred, parent: Parent | None) -> bool:
        """Whether the file is now to be read."""
        real = os.path.realpath(referred.path)
        if not Path(real).is_relative_to(self._folder):
            self.note(damaged(referred.line, f"it refers to {referred.path}, outside its folder, which is not read"))
        elif not os.path.isfile(real):
            self.note(Noted(referred.line, f"it refers to {referred.path}, which is not there"))
        elif real not in self.read:
            self.read.add(real)
            self._queue.append((referred.path, parent))
            return True
        return False
