"""What Gemini CLI prints with `--output-format stream-json`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ledger._importers.facts import (
    Answered,
    Asked,
    Called,
    Described,
    Ended,
    Fact,
    Launched,
    LoggedRun,
    Noted,
    Said,
    Used,
)
from ledger._importers.formats import gemini_results
from ledger._importers.formats.counts import counts, microseconds, miscounted, tokens_within
from ledger._importers.formats.fields import keyword, mapping, name, text, time_of
from ledger._importers.formats.reader import Reader
from ledger._importers.records import Record
from ledger._importers.scratch import Scratch


class GeminiStream(Reader):
    name = "gemini-cli"

    def __init__(self, path: Path, scratch: Scratch) -> None:
        super().__init__(path, scratch)
        self._session = ""
        self._model: str | None = None
        self._pieces: list[str] = []
        """Of the model's text. They are told once something follows, since until then more may come."""
        self._began: str | None = None
        self._tools: dict[str, str] = {}
        """Of the calls that are open."""

    @staticmethod
    def recognises(value: Any) -> bool:
        event = mapping(value)
        return event.get("type") == "init" and "session_id" in event and ("model" in event or "timestamp" in event)

    def read(self, record: Record) -> Iterator[Fact]:
        event, line = record.value, record.line
        kind, time, ref = keyword(event["type"]), time_of(event.get("timestamp")), name(event.get("tool_id"))
        if kind == "message" and keyword(event.get("role")) == "assistant":
            self._began = self._began if self._pieces else time
            self._pieces.append(content if isinstance(content := event.get("content"), str) else text(content))
            if event.get("delta"):
                return
        if said := text("".join(self._pieces)):
            yield Said(said, self._began, self._began and f"{self._session} {self._began}")
        self._pieces.clear()
        if self.recognises(event):
            self._session, self._model = name(event["session_id"]) or "", name(event.get("model"))
            key, fuller = ("gemini-stream", self._session), (self.name, self._session)
            yield LoggedRun(key=key, agent=self.name, time=time, fuller=fuller, line=line)
            yield Described(outside_id=self._session or None)
        elif kind == "message" and keyword(event.get("role")) == "user" and (request := text(event.get("content"))):
            yield Asked(request, time, time)
        elif kind == "tool_use":
            tool = self._tools[ref or ""] = name(event.get("tool_name")) or ""
            yield Called(ref=ref or "", call_id=ref, tool=tool, arguments=event.get("parameters"), line=line, time=time)
        elif kind == "tool_result":
            if self._tools.get(ref or "") == gemini_results.SHELL and not self.scratch.count("no exit codes"):
                yield Noted(line, "stream-json has no exit codes, so a command that failed may read as succeeded")
            yield self._result(event, ref or "", line, time)
        elif kind == "result":
            yield from miscounted(event.get("stats"), line)
            yield from self._usage(mapping(event.get("stats")), time)
            yield Ended("completed" if keyword(event.get("status")) == "success" else "failed", time)

    def _result(self, event: dict[str, Any], ref: str, line: int, time: str | None) -> Fact:
        tool, error = self._tools.pop(ref, ""), mapping(event.get("error"))
        said = text(error.get("message")) or text(event.get("output"))
        if gemini_results.is_launch(tool, said):
            return Launched(ref, time)
        status = "error" if error else keyword(event.get("status"))
        ending, effect = gemini_results.ending(tool, status, said, name(error.get("type")))
        output = event.get("output", said or None)
        return Answered(ref=ref, status=ending, effect=effect, output=output, message=said, line=line, time=time)

    def _usage(self, stats: dict[str, Any], time: str | None) -> Iterator[Fact]:
        identity = f"gemini-stream {self._session} {time}"
        for model, used in (mapping(stats.get("models")) or {self._model or "": stats}).items():
            prompt, output, cached, total = counts(used, "input_tokens", "output_tokens", "cached", "total_tokens")
            if prompt or output:
                # Thinking shows only in the total.
                tokens = tokens_within(prompt, max(output, total - prompt), cached)
                own = f"{identity} {model}"
                yield Used(identity=own, model=model or None, provider="google", tokens=tokens, time=time, summed=True)
        if duration := microseconds(stats.get("duration_ms")):
            yield Used(identity=identity, duration_us=duration, time=time)
