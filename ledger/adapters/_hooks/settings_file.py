"""Changing a JSON settings file, whole or not at all, in the layout that it had."""

import json
import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ledger._errors import ConfigurationError
from ledger._files import replacing
from ledger.adapters._hooks.settings import EVENTS, Settings

_BOM = "\ufeff"


def edit(path: Path, change: Callable[[Settings], Settings]) -> bool:
    """Apply the change, and say whether it made a difference. A missing or blank file counts as `{}`."""
    real = Path(os.path.realpath(path))  # A symlink stays one.
    try:
        if path.suffix == ".toml":
            raise ValueError("hooks are written as JSON; for Codex, give the hooks.json beside config.toml")
        if real.exists() and not real.is_file():
            raise ValueError("it is not a file")
        text = _read(real)
        before = _parse(text)
        after = change(before)
        if after == before:
            return False
        data = _render(after, like=text)
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"{path} was left as it is: {error}") from None
    _replace(real, data)
    return True


def _read(path: Path) -> str:
    try:
        text = path.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError("it is not UTF-8 text, which the agents need")
    return text


def _parse(text: str) -> Settings:
    try:
        settings = json.loads(text.removeprefix(_BOM).rstrip() or "{}", object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON, at line {error.lineno}, column {error.colno}: {error.msg}") from None
    if not isinstance(settings, dict):
        raise ValueError("it must hold a JSON object")
    hooks = settings.get("hooks")
    if not isinstance(hooks, dict | None):
        raise ValueError('its "hooks" must be an object')
    for event, groups in (hooks or {}).items():
        if not isinstance(groups, list) and any(event in events for events in EVENTS.values()):
            raise ValueError(f'its "hooks.{event}" must be a list')
    return settings


def _unique(pairs: list[tuple[str, Any]]) -> Settings:
    members: Settings = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"it has the key {key!r} twice, and writing it again would lose one")
        members[key] = value
    return members


def _render(settings: Settings, *, like: str) -> bytes:
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', like)) else "  "
    text = json.dumps(settings, indent=indent, ensure_ascii=False, allow_nan=False)
    text += "\n" if like.endswith("\n") or not like.strip() else ""
    text = text.replace("\n", "\r\n") if "\r\n" in like else text
    # A lone surrogate goes back to the escape that it was.
    return (_BOM * like.startswith(_BOM) + text).encode("utf-8", "backslashreplace")


def _replace(path: Path, data: bytes) -> None:
    old = path.stat() if path.exists() else None
    if old and not os.access(path, os.W_OK):
        raise ConfigurationError(f"{path} was left as it is: it is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        if old:
            with suppress(PermissionError):
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
        file.write(data)
