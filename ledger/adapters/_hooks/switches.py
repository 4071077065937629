"""What in an agent's own settings keeps it from running a hook. Neither agent says so when it skips one."""

import hashlib
import json
import re
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from ledger.adapters._hooks import places
from ledger.adapters._hooks.settings import Hook, Settings, table

Trust = Literal["trusted", "untrusted", "disabled"]

_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop", "Interrupt")
_BRIEF = ("SessionEnd", "Interrupt")


def deciding_files(vendor: str, folder: Path) -> list[Path]:
    """The files that may switch all hooks on or off, the weakest first."""
    if vendor != "codex":
        return [place.path for place in places.places(vendor, folder)]
    trusted = [step for step in places.codex_folders(folder) if codex_trusts_project(step)]
    return [codex_config(), *(step / ".codex/config.toml" for step in trusted)]


def switched_off(vendor: str, folder: Path) -> tuple[Path, str] | None:
    """The file and the key that switch off every hook, if any do."""
    off = None
    for path in deciding_files(vendor, folder):
        settings = _readable(path)
        if vendor == "codex":
            for key in ("codex_hooks", "hooks"):
                if isinstance(on := table(settings, "features").get(key), bool):
                    off = None if on else (path, f"features.{key}")
        elif settings.get("disableAllHooks") is True:
            off = (path, "disableAllHooks")
        # A project's shared file cannot switch on what the user has switched off.
        elif settings.get("disableAllHooks") is False and path.name == "settings.local.json":
            off = None
    return off


def codex_config() -> Path:
    return places.home("codex") / "config.toml"


def codex_trusts_project(folder: Path) -> bool:
    projects = table(_readable(codex_config()), "projects")
    levels = (table(projects, str(step)).get("trust_level") for step in (folder, *places.checkout(folder)))
    return next(filter(None, levels), None) == "trusted"


def codex_refuses(path: Path, settings: Settings) -> str | None:
    """Why Codex skips a whole hooks file that is valid JSON."""
    if path.suffix == ".toml":
        return None
    if strangers := settings.keys() - {"hooks", "description"}:
        return f"it has the key {min(strangers)!r}"
    return "it starts with a byte order mark" if path.read_bytes().startswith(BOM_UTF8) else None


def codex_trust(path: Path, hook: Hook) -> Trust:
    key, digest = codex_identity(path, hook)
    state = table(_readable(codex_config()), "hooks", "state", key)
    if state.get("enabled") is False:
        return "disabled"
    return "trusted" if state.get("trusted_hash") == digest else "untrusted"


def codex_identity(path: Path, hook: Hook) -> tuple[str, str]:
    """The key under which Codex notes that the user has reviewed a hook, and the digest that it notes there.

    The digest is of the hook as Codex understands it: with defaults filled in, and without what it ignores.
    """
    event = re.sub(r"(?<!^)(?=[A-Z])", "_", hook.event).lower()
    given = hook.handler
    usual, longest = (1, 3) if hook.event in _BRIEF else (600, float("inf"))
    timeout = given["timeout"] if isinstance(given.get("timeout"), int) else usual
    handler = {
        "type": given.get("type"),
        "command": given["command"],
        "timeout": min(max(timeout, 1), longest),
        "async": given.get("async", False),
        "statusMessage": given.get("statusMessage"),
    }
    matcher = None if hook.event in _WITHOUT_MATCHER else hook.matcher
    identity = _present({"event_name": event, "matcher": matcher, "hooks": [_present(handler)]})
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=str)
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return ":".join(map(str, (path, event, *hook.position))), f"sha256:{digest}"


def _present(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}


def _readable(path: Path) -> Settings:
    with suppress(OSError, ValueError):
        return places.read(path)
    return {}
