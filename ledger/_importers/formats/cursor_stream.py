"""What Cursor's agent prints with `--output-format stream-json`. Its messages look like Claude Code's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ledger._domain.result import Ending
from ledger._domain.speech import Tokens
from ledger._importers.exact import unpacked
from ledger._importers.facts import Answered, Asked, Called, Described, Ended, Fact, Launched, LoggedRun, Said, Used
from ledger._importers.formats.counts import counts, microseconds, miscounted
from ledger._importers.formats.cursor import request_in
from ledger._importers.formats.fields import flags_error, items, mapping, name, text, time_of
from ledger._importers.formats.reader import Reader
from ledger._importers.identity import digest
from ledger._importers.records import Record
from ledger._importers.scratch import Scratch

_TYPES = ("system", "user", "assistant", "thinking", "tool_call", "result", "interaction_query", "connection", "retry")
_SUFFIX = "ToolCall"
_USAGE = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
_ENDINGS: dict[str, Ending] = {
    "success": "succeeded",
    "rejected": "denied",
    "permissionDenied": "denied",
    "timeout": "timed_out",
    "aborted": "cancelled",
    "cancelled": "cancelled",
}
_TEXTS = ("reason", "error", "errorMessage", "message", "stdout", "stderr")


class CursorStream(Reader):
    name = "cursor"

    def __init__(self, path: Path, scratch: Scratch) -> None:
        super().__init__(path, scratch)
        self._session: str | None = None
        self._cwd: str | None = None
        self._model: str | None = None
        self._pieces: list[str] = []
        """Of the model's text. They are told once something follows, since until then more may come."""
        self._thinking = False
        self._open: set[str] = set()

    @staticmethod
    def recognises(value: Any) -> bool:
        event = mapping(value)
        if event.get("type") == "system":
            return event.get("apiKeySource") in ("login", "env", "flag") and "tools" not in event
        return event.get("type") == "tool_call" and "subtype" in event and isinstance(event.get("tool_call"), dict)

    @staticmethod
    def resembles(value: Any) -> bool:
        """Whether it may be of such a log. Claude Code gives each of its records a `uuid`."""
        return mapping(value).get("type") in _TYPES and value.keys().isdisjoint(("uuid", "sessionId"))

    @classmethod
    def opens(cls, value: Any) -> bool:
        return cls.recognises(value) and value["type"] == "system"

    def read(self, record: Record) -> Iterator[Fact]:
        event, line = record.value, record.line
        kind, time = event["type"], time_of(event.get("timestamp_ms"))
        session = name(event.get("session_id"), self._session) or digest(event)
        if kind not in ("assistant", "thinking") or session != self._session or self._thinking != (kind == "thinking"):
            yield from self._say()
        if session != self._session:
            self._session, self._cwd, self._model = session, None, None
            yield LoggedRun(key=("cursor-stream", session), agent=self.name, time=time, line=line)
            yield Described(outside_id=session)
        content = mapping(event.get("message")).get("content")
        if kind == "system" and event.get("subtype") == "init":
            self._cwd, self._model = name(event.get("cwd")), name(event.get("model"))
            yield Described(cwd=self._cwd)
        elif kind == "user" and (request := request_in(content)):
            yield Asked(request, time)
        elif kind in ("assistant", "thinking"):
            self._hear(event, items(content if kind == "assistant" else event))
        elif kind == "tool_call":
            yield from self._call(event, line, time)
        elif kind == "result":
            yield from miscounted(event.get("usage"), line)
            tokens, took = Tokens(*counts(event.get("usage"), *_USAGE)), microseconds(event.get("duration_ms"))
            if any(tokens) or took:
                identity = digest(session, name(event.get("request_id")) or [took, tokens])
                known = tokens if any(tokens) else None
                yield Used(identity=identity, model=self._model, tokens=known, duration_us=took, summed=True)
            yield Ended("failed" if flags_error(event) or event.get("subtype") == "error" else "completed", time)

    def _hear(self, event: dict[str, Any], parts: list[Any]) -> None:
        pieces = (mapping(part).get("text", part) for part in parts)
        said, self._thinking = "".join(piece for piece in pieces if isinstance(piece, str)), event["type"] == "thinking"
        # With `--stream-partial-output`, the pieces are followed by their whole.
        is_piece = self._thinking or ("timestamp_ms" in event and "model_call_id" not in event)
        if is_piece or not (so_far := "".join(self._pieces).strip()) or not said.strip().endswith(so_far):
            self._pieces.append(said)

    def _say(self) -> Iterator[Fact]:
        if said := text("".join(self._pieces)):
            yield Said(said, thinking=self._thinking)
        self._pieces.clear()

    def _call(self, event: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        holder, own = mapping(event.get("tool_call")), name(event.get("call_id"))
        kind = next((key for key in holder if key.endswith(_SUFFIX)), "function")
        # Two ids may share the field, one on each line.
        call, own = mapping(holder.get(kind)), own and own.partition("\n")[0]
        ref, tool, arguments = own or "", kind.removesuffix(_SUFFIX), call.get("args")
        if kind == "function":
            tool, arguments = name(call.get("name")) or "", unpacked(call.get("arguments"))
        elif tool == "mcp" and (server := name(mapping(arguments).get("providerIdentifier"))):
            tool, arguments = f"mcp__{server}__{name(call['args'].get('toolName'))}", call["args"].get("args")
        if ref not in self._open:
            self._open.add(ref)
            yield Called(ref=ref, call_id=own, tool=tool, arguments=arguments, line=line, time=time, cwd=self._cwd)
        if event.get("subtype") == "completed":
            self._open.remove(ref)
            yield from _ending(mapping(call.get("result", holder.get("result"))), ref, line, time)


def _ending(result: dict[str, Any], ref: str, line: int, time: str | None) -> Iterator[Fact]:
    """The key of a result says how it ended. There are many for a failure, such as `fileNotFound`."""
    kinds = [key for key, value in result.items() if key in _ENDINGS or key == "error" or isinstance(value, dict)]
    if (kind := next((key for key in kinds if key in _ENDINGS), kinds[0] if kinds else None)) is None:
        return
    status, output = _ENDINGS.get(kind, "failed"), result[kind]
    told = mapping(output)
    if status == "succeeded" and (result.get("isBackground") is True or told.get("isBackground") is True):
        yield Launched(ref, time)
        return
    if told.get("aborted") is True:
        status = "cancelled"
    elif status == "succeeded" and (
        output is False or flags_error(told) or name(told.get("exitCode")) not in (None, "0")
    ):
        status = "failed"
    said = text([told.get(key) for key in _TEXTS]) or text(output)
    yield Answered(ref=ref, status=status, output=output, message=said, line=line, time=time)
