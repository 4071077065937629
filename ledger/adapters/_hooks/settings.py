"""Our hooks in an agent's parsed settings: finding them, adding them and taking them out."""

import os
import shlex
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from ledger.adapters._hooks.flags import Flags, UsageError, parse
from ledger.adapters._hooks.payload import AFTER_CALL, BEFORE_CALL, PATIENCE_SECONDS

_SHARED = ("PreToolUse", "PostToolUse", "UserPromptSubmit", "SubagentStart", "SubagentStop", "Stop", "SessionEnd")
_CLAUDE_CODE = ("PostToolUseFailure", "PermissionDenied", "StopFailure")
EVENTS = {
    "claude-code": (*_SHARED, *_CLAUDE_CODE, "Interrupt", "PreSkillShellCommand", "PostToolBatch"),
    "codex": (*_SHARED, "Interrupt"),
}
_PROGRAMS = ("ledger", "execution-ledger")
_BARE, _SCRIPT = ["-I", "-S"], "/ledger/adapters/_hooks/quick.py"
_TIMEOUT_SECONDS = 2 * PATIENCE_SECONDS + 10
_CODEX_LIMITS = {"SessionEnd": 3, "Interrupt": 3}
"""Codex warns at each start if these are given longer."""

Settings = dict[str, Any]


class Hook(NamedTuple):
    event: str
    position: tuple[int, int]
    """Which of the event's groups it is in, and which of that group's handlers it is."""
    matcher: Any
    handler: Settings


def install(settings: Settings, flags: Flags) -> Settings:
    """The settings with one hook of ours for each event, in the place of any that were there."""
    hooks = dict(settings.get("hooks") or {})
    for event in dict.fromkeys((*hooks, *EVENTS[flags.vendor])):
        groups = hooks.get(event, [])
        kept = _without_ours(groups, [flags.vendor])
        if event in EVENTS[flags.vendor]:
            ours = _group(event, flags)
            place = next((i for i, group in enumerate(groups) if _without_ours([group], [flags.vendor]) == []), None)
            kept.insert(len(kept) if place is None else place, ours)
        if kept or not groups:
            hooks[event] = kept
        else:
            del hooks[event]
    return {**settings, "hooks": hooks}


def uninstall(settings: Settings, vendors: Collection[str]) -> Settings:
    """The settings without our hooks, and without whatever held nothing else."""
    before = settings.get("hooks") or {}
    hooks = {event: _without_ours(groups, vendors) for event, groups in before.items()}
    if hooks == before:
        return settings
    if hooks := {event: groups for event, groups in hooks.items() if groups or not before[event]}:
        return {**settings, "hooks": hooks}
    return {key: value for key, value in settings.items() if key != "hooks"}


def flags_in(settings: Settings, vendors: Collection[str]) -> set[Flags]:
    """Those of our hooks, as far as they are as `install` writes them."""
    found = set()
    for hook in (hook for vendor in vendors for hook in our_hooks(vendor, settings)):
        words = list(takewhile(lambda word: word != "||", shlex.split(hook.handler["command"])))
        with suppress(UsageError):
            found.add(parse(words[words.index("hook") + 1 :]))
    return found


def table(settings: Settings, *keys: str) -> Settings:
    """The table under these keys. Anything else there counts as an empty one."""
    for key in keys:
        settings = inner if isinstance(inner := settings.get(key), dict) else {}
    return settings


def our_hooks(vendor: str, settings: Settings) -> Iterator[Hook]:
    for event, groups in table(settings, "hooks").items():
        for group_index, group in enumerate(groups if isinstance(groups, list) else ()):
            handlers = group.get("hooks") if isinstance(group, dict) else None
            for index, handler in enumerate(handlers if isinstance(handlers, list) else ()):
                if _is_ours(handler, [vendor]):
                    yield Hook(event, (group_index, index), group.get("matcher"), handler)


def _group(event: str, flags: Flags) -> Settings:
    timeout = _CODEX_LIMITS.get(event, _TIMEOUT_SECONDS) if flags.vendor == "codex" else _TIMEOUT_SECONDS
    handler = {"type": "command", "command": shlex.join([*program(flags), "hook", *flags.words()]), "timeout": timeout}
    if event in BEFORE_CALL and not flags.observe:
        # If our program is gone or cannot start, only the shell is left to block the call.
        handler["command"] = f"{handler['command']} || exit 2"
        if flags.vendor == "claude-code":
            handler["onFailure"] = "block"
    elif flags.token_file:
        # Python exits with 2 if its script is gone, and that would drop a prompt or trap the agent.
        handler["command"] = f"{handler['command']} || exit 1"
    return {"matcher": "*", "hooks": [handler]} if event in (*BEFORE_CALL, *AFTER_CALL) else {"hooks": [handler]}


def program(flags: Flags) -> list[str]:
    if flags.token_file and not flags.watch:
        return [sys.executable, *_BARE, os.path.join(os.path.dirname(os.path.abspath(__file__)), "quick.py")]
    # The long name, because `ledger` is also an accounting program.
    script = os.path.join(sysconfig.get_path("scripts"), "execution-ledger")
    # Without -P, a module in the agent's working folder could stand in for ours.
    return [script] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", "ledger"]


def _without_ours(groups: Any, vendors: Collection[str]) -> Any:
    if not isinstance(groups, list):
        return groups
    kept = []
    for group in groups:
        handlers = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(handlers, list) or not any(_is_ours(handler, vendors) for handler in handlers):
            kept.append(group)
        elif others := [handler for handler in handlers if not _is_ours(handler, vendors)]:
            kept.append({**group, "hooks": others})
    return kept


def _is_ours(handler: Any, vendors: Collection[str]) -> bool:
    """Only a command that starts with our program. A user's script that also calls it is theirs."""
    command = handler.get("command") if isinstance(handler, dict) else None
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return False
    if words[1:3] == _BARE and "".join(words[3:4]).endswith(_SCRIPT):
        words = [_PROGRAMS[0], *words[4:]]
    elif "-m" in words[1:3]:
        words = words[words.index("-m") + 1 :]
    return len(words) > 2 and os.path.basename(words[0]) in _PROGRAMS and words[1] == "hook" and words[2] in vendors
