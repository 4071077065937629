"""An import through a server. The files are found and read here, and the server gets the facts to record."""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import IO, Any

from ledger._errors import NotPermittedError, UnreachableError
from ledger._importers import packed
from ledger._importers.contents import READING
from ledger._importers.facts import Conversation, Fact, Instructed, Noted, Referred, Said, Shaped
from ledger._importers.report import ImportReport, Remark
from ledger._importers.scratch import Scratch
from ledger._importers.session import Attempt, Import, StrPath
from ledger._importers.writer import Parent
from ledger._remote import connection
from ledger._store.database import Patience

_USUAL_BYTES, _USUAL_FILES = 32 * 1024**2, 1000
_ANSWER_SECONDS = 3600
_COUNTS = ("runs", "calls", "corrections", "links", "events")


class Sending(Import):
    """Whole logs are gathered in a file with no name, and go to the server several at a time."""

    _upload: IO[bytes]

    def run(self, given: Iterable[StrPath]) -> ImportReport:
        assert self.ledger._remote
        caller, self._connection = self.ledger._remote.caller, self.ledger._remote.store.connection
        if caller.role != "agent":
            raise NotPermittedError(f"{caller.name!r} has the role {caller.role}, and `import` needs the role agent")
        with tempfile.TemporaryFile() as self._upload:
            self._start()
            super().run(given)
            self._send()
        return self.report

    def _start(self) -> None:
        self._upload.seek(0)
        self._upload.truncate()
        self._files = 0
        self.put("import", READING, self.options, self.tools.entries)

    def put(self, *values: Any) -> None:
        self._files += values[0] == "file"
        self._upload.write(packed.line_of(*values))

    def remark(self, remark: Remark) -> None:
        """It keeps its place among those that the server makes."""
        if self._files:
            self.put("remark", remark)
        else:
            super().remark(remark)

    def record(self, name: str, feed: Callable[[Attempt], None]) -> None:
        start, files = self._upload.tell(), self._files
        self.put("log", name)
        with closing(Scratch()) as scratch:
            feed(attempt := _Packing(self, scratch))
        self.read |= attempt.read
        size = self._upload.tell()
        if size > packed.LARGEST_UPLOAD - _USUAL_BYTES or self._files - files > packed.MOST_FILES - _USUAL_FILES:
            self._upload.truncate(self._upload.seek(start))
            self._files = files
            self.remark(Remark(name, None, "with the files that it refers to, it is more than a server takes", True))
        elif size >= _USUAL_BYTES or self._files >= _USUAL_FILES:
            self._send()

    def _send(self) -> None:
        if not self._files:
            return
        headers = {"Content-Type": "application/jsonl", "Content-Length": str(self._upload.tell())}
        patience = Patience(4 * connection.PATIENCE_SECONDS)
        while True:
            self._upload.seek(0)
            try:
                answer = self._connection.request("POST", packed.ROUTE, self._upload, headers, _ANSWER_SECONDS)
                break
            except UnreachableError:
                if not patience.wait():
                    raise
        self._add(answer.data)
        self._start()

    def _add(self, answer: bytes) -> None:
        try:
            told, report = json.loads(answer), self.report
        except ValueError:
            raise UnreachableError(f"{self._connection.url} answered, but not as a ledger server") from None
        counted = report.problems + told["problems"], report.notes + told["notes"]
        for remark in told["remarks"]:
            super().remark(Remark(**remark))
        report.problems, report.notes = counted
        report.files += Counter(told["files"])
        report.outcomes += Counter(told["outcomes"])
        for name in _COUNTS:
            setattr(report, name, getattr(report, name) + told[name])


class _Packing(Attempt):
    def __init__(self, job: Sending, scratch: Scratch) -> None:
        super().__init__(job, scratch, {})
        self._put, self._format = job.put, ""

    def begin_file(self, name: str, full_name: str, sha256: str) -> None:
        self._format = ""
        self._put("file", name, full_name, sha256)

    def name_format(self, name: str) -> None:
        if name != self._format:
            self._format = name
            self._put("format", name)

    def write(self, facts: Iterable[Fact], parent: Parent | None) -> None:
        self._pack(facts, (Said, Instructed, Shaped))

    def _pack(self, facts: Iterable[Fact], messages: tuple[type, ...]) -> None:
        for fact in facts:
            if isinstance(fact, Conversation):
                self._put("Conversation", fact.session, fact.score)
                try:
                    self._pack(fact.facts(), (Instructed, Shaped))  # Its model's words are part of its identity.
                finally:
                    self._put("end")
            elif isinstance(fact, messages) and not self._job.options.messages:
                continue
            elif not isinstance(fact, Referred) or self.refer(fact, None):
                self._put(type(fact).__name__, fact)

    def note(self, noted: Noted) -> None:
        self._put("Noted", noted)

    def end_file(self) -> None:
        """The next line shows it."""

    def close(self) -> None:
        """The next line shows it."""
