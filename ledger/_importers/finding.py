"""Which files to read, and in what order: a run's first event names its parent, so parents come first."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from ledger._importers.formats import atif, claude_code, codex, codex_exec, cursor, gemini, opencode
from ledger._importers.formats.fields import mapping, time_of
from ledger._importers.formats.gemini_stream import GeminiStream
from ledger._importers.records import Record, Scanner
from ledger._importers.report import Remark
from ledger._importers.source import STDIN, UnreadableError, open_source
from ledger._importers.usual import logs_among_others

_FIRST_RECORDS = 20
_SIDE_FILES = ("subagents/*.meta.json", "tool-results/*", "memory/*.md", "sessions-index.json", "bridge-pointer.json")
_SESSION = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NO_LOGS = (".md", ".lock", ".tmp")


def find_logs(paths: Iterable[Path], store: str, remark: Callable[[Remark], None]) -> list[Path]:
    found = listed(paths, store, remark)
    return _parents_first(found) if len(found) > 1 else found


def listed(paths: Iterable[Path], store: str, remark: Callable[[Remark], None]) -> list[Path]:
    """No file is opened for this."""
    found: list[Path] = []
    for path in paths:
        if path != STDIN and os.path.isdir(path):
            within = list(_within(path, os.path.realpath(store), remark))
            if not within:
                remark(Remark(str(path), None, "the folder holds no logs", True))
            found += within
        else:
            found.append(path)
    return found


def _within(folder: Path, store: str, remark: Callable[[Remark], None]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        remark(Remark(str(error.filename), None, error.strerror or str(error), True))

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        if (logs := logs_among_others(Path(parent))) is not None:
            folders.clear()
            yield from logs
            continue
        links = [name for name in folders if name == ".git" or os.path.islink(Path(parent, name))]
        folders[:] = sorted(set(folders) - set(links))
        for name in sorted(files + links):
            path = Path(parent, name)
            real = os.path.realpath(path)
            if real == store or real.startswith(f"{store}-"):
                continue
            if name.startswith(".") and ".json" not in name[1:]:
                cause = "it is hidden"
            elif any(map(path.match, _SIDE_FILES)) or _is_in_session(path, folder):
                cause = "Claude Code keeps it beside its transcripts, and it holds no calls"
            elif name.endswith(_NO_LOGS):
                cause = "its name shows that it is no log"
            elif os.path.exists(path) and not os.path.isfile(path):
                cause = "it is a link to a folder, or not a plain file"
            else:
                yield path
                continue
            remark(Remark(str(path), None, f"passed over: {cause}", False))


def _is_in_session(path: Path, top: Path) -> bool:
    """A session's folder is named after its transcript. The only logs in it are those of sub-agents."""
    if path.name.startswith("agent-") and ".jsonl" in path.name:
        return False
    folders = (top / folder for folder in path.relative_to(top).parents)
    return any(
        _SESSION.fullmatch(folder.name)
        and any(map(os.path.exists, (folder.with_suffix(".jsonl"), folder / "subagents", folder / "tool-results")))
        for folder in folders
    )


def _parents_first(paths: list[Path]) -> list[Path]:
    """A child or a fork may have its own in turn, so those go by when they began.

    The lesser of two logs of one session comes last, since it is left out once the fuller one is on record.
    """
    children: dict[str, str] = {}
    for path in paths:
        for value in _first_values(path):
            if rank := _rank(value, path):
                children[os.path.realpath(path)] = rank
            children.update((os.path.realpath(child), "0") for child in atif.referred_files(value, path))
    return sorted(paths, key=lambda path: children.get(os.path.realpath(path), ""))


def _rank(first: object, path: Path) -> str | None:
    """What a log sorts by, as its first record shows. None for one that waits for no other."""
    record = mapping(first)
    if claude_code.is_child(record) or claude_code.origin_of(record) or codex.is_child(record):
        began = record.get("timestamp")
    elif opencode.is_child(record):
        began = mapping(record["info"].get("time")).get("created")
    elif gemini.is_child(record):
        began = record.get("startTime")
    elif any(kind.recognises(record) for kind in (codex_exec.CodexExec, GeminiStream, cursor.Cursor)):
        return "lesser child" if cursor.is_child(path) else "lesser"
    else:
        return None
    return time_of(began) or "0"


def _is_preamble(value: object) -> bool:
    return claude_code.ClaudeCode.recognises(value) and "message" not in mapping(value)


def _first_values(path: Path) -> list[object]:
    if path == STDIN or not os.path.isfile(path):
        return []
    try:
        with open_source(path) as source:
            values = (item.value for item in islice(Scanner(source.text()), _FIRST_RECORDS) if isinstance(item, Record))
            # A transcript may open with titles and snapshots. Any other log says it all in its first record.
            return list(islice((value for value in values if not _is_preamble(value)), 1))
    except (OSError, UnreadableError):
        return []  # It is reported when its turn comes.
