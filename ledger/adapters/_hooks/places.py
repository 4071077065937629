"""The settings files that an agent loads in a folder. Hooks use this, so it loads little."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ledger.adapters._hooks.settings import EVENTS, Hook, Settings, our_hooks

_HOMES = {"claude-code": ("CLAUDE_CONFIG_DIR", "~/.claude"), "codex": ("CODEX_HOME", "~/.codex")}


class Place(NamedTuple):
    path: Path
    folder: Path | None = None
    """The project folder that the file is loaded for. The user's own files have none."""


class Checkout(NamedTuple):
    root: Path
    main: Path
    """The root of the repository's first checkout. It differs only in a linked worktree."""


def lacking(vendor: str, cwd: str) -> list[tuple[Path, list[str]]]:
    """Each settings file that has hooks of ours but lacks events, with those. What cannot be read is passed over."""
    found = []
    with suppress(OSError, ValueError):
        for place in places(vendor, Path(os.path.realpath(cwd))):
            with suppress(OSError, ValueError):
                if (hooks := list(our_hooks(vendor, read(place.path)))) and (events := events_without(vendor, hooks)):
                    found.append((place.path, events))
    return found


def events_without(vendor: str, hooks: Iterable[Hook]) -> list[str]:
    hooked = {hook.event for hook in hooks}
    return [event for event in EVENTS[vendor] if event not in hooked]


def home(vendor: str) -> Path:
    variable, usual = _HOMES[vendor]
    given = os.environ.get(variable)
    return Path(os.path.realpath(given) if given else os.path.expanduser(usual))


def places(vendor: str, folder: Path) -> list[Place]:
    """The files that the agent would take hooks from, whether or not they exist. A later one overrides an earlier."""
    root, main = checkout(folder)
    if vendor == "codex":
        found = [Place(home(vendor) / name) for name in ("config.toml", "hooks.json")]
        for step in codex_folders(folder):
            # In a linked worktree Codex takes the hooks of the first checkout.
            twin = main / step.relative_to(root) / ".codex"
            found += [Place(twin / name, step) for name in ("config.toml", "hooks.json")]
    else:
        found = [Place(home(vendor) / "settings.json"), Place(folder / ".claude/settings.json", folder)]
        found += [Place(step / ".claude/settings.local.json", folder) for step in (folder, main)]
    # In the home folder, the user's file is the project's too.
    return [place for index, place in enumerate(found) if all(place.path != other.path for other in found[:index])]


def codex_folders(folder: Path) -> list[Path]:
    """The folders with a `.codex`, from the repository's root down to this one."""
    root = checkout(folder).root
    steps = [step for step in (*reversed(folder.parents), folder) if step.is_relative_to(root)]
    return [step for step in steps if os.path.isdir(step / ".codex") and step / ".codex" != home("codex")]


def checkout(folder: Path) -> Checkout:
    """The repository that a folder is in. Outside any, the folder stands for itself."""
    for root in (folder, *folder.parents):
        marker = root / ".git"
        if os.path.isfile(marker / "HEAD"):
            return Checkout(root, root)
        if os.path.isfile(marker):
            with suppress(OSError, ValueError):
                own = root / marker.read_text().removeprefix("gitdir:").strip()
                common = Path(os.path.realpath(own / (own / "commondir").read_text().strip()))
                return Checkout(root, common.parent if common.name == ".git" else root)
            return Checkout(root, root)
    return Checkout(folder, folder)


def read(path: Path) -> Settings:
    """The settings in a file, or none if there is no such file. Raises `OSError` or `ValueError` for a bad one."""
    if not os.path.isfile(path):
        return {}
    text = path.read_bytes().decode("utf-8-sig")
    try:
        if path.suffix == ".toml":
            import tomllib

            return tomllib.loads(text)
        settings = json.loads(text.strip() or "{}")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(settings, dict):
        raise ValueError("it must hold a JSON object")
    return settings
