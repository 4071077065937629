"""The text of a starter policy, filled in with the names of the files that it protects."""

import json
import os
import re
import shlex
import textwrap
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple


class _Agent(NamedTuple):
    title: str
    folder: str
    variable: str
    """It moves the user's own folder."""
    settings: tuple[str, ...]
    """The files in the folder that can set hooks or turn them off. Ours go in the first."""


AGENTS = {
    "claude-code": _Agent("Claude Code", ".claude", "CLAUDE_CONFIG_DIR", ("settings.local.json", "settings.json")),
    "codex": _Agent("Codex", ".codex", "CODEX_HOME", ("hooks.json", "config.toml")),
}
_BESIDE_SQLITE = ("", "-wal", "-shm", "-journal", "-queue")
_FOLDER_CHANGERS = ("rm", "mv", "cp", "ln", "chmod", "rsync")
_DOES_MORE_THAN_READ = r"""(target.contains("--output") || !target.matches(
  r"^(\s*((cat|head|tail|nl|ls|wc|grep|rg|jq|stat|diff|du|cd|pwd|echo|true|git (status|diff|log|show|add|commit)"
  + r"|ledger (runs|receipt|timeline|approvals|doubts|verify|hook doctor|policy (check|explain|replay)))"
  + r"( ([^;&|<>$`()\x22\x27\\\n#]|\x27[^\x27]*\x27|\x22([^\x22$`\\]|\\.)*\x22|\$HOME|2>&1|> ?/dev/null\b)*)?"
  + r"|sed -n \x27?[0-9,]+p\x27?( [\w./~][\w./~-]*)* *)($|[;&|\n]+))+$"))"""


class _Text(Template):
    delimiter = "%"


def usual_settings(agent: str) -> str:
    return f"{AGENTS[agent].folder}/{AGENTS[agent].settings[0]}"


def starter_policy(
    agents: Sequence[str], policy: Path, store: Path | None, keys: Path, settings: Path | None, served: bool = False
) -> str:
    """All paths are absolute. Both agents' settings are protected, since either agent could edit the other's."""
    # On a server, `~` and a relative path would mean its own folders.
    written = partial(_written, beside=policy.parent) if not served else str
    usual = [f"{agent.folder}/{name}" for agent in AGENTS.values() for name in agent.settings]
    moved = [
        Path(os.path.abspath(os.environ[agent.variable]), name)
        for agent in AGENTS.values()
        for name in agent.settings
        if os.environ.get(agent.variable)
    ]
    paths = [
        policy,
        *(Path(f"{store}{end}") for end in _BESIDE_SQLITE if store),
        keys,
        *(base / name for base in (Path.cwd(), Path.home()) for name in usual),
        *moved,
        *filter(None, [settings]),
    ]
    # The files that hold our hooks also go by their bare names, since a command may start in their folder.
    single = [
        policy.name,
        *usual,
        *(agent.settings[0] for agent in AGENTS.values()),
        *(_last_two(path) for path in moved),
    ]
    if settings and _last_two(settings) not in usual:
        single.append(settings.name)
    folders = [agent.folder for agent in AGENTS.values()]
    patterns = [
        *(f"* {shlex.quote(name)}" for name in single),
        *(f"* {shlex.quote(store.name + end)}" for end in _BESIDE_SQLITE if store),
        f"* {shlex.quote(_as_typed(keys))}/*",
    ]
    names = [*single, *([store.name] if store else []), _as_typed(keys)]
    bare = [name.rpartition("/")[2] for name in usual]
    mentions = [
        *(rf"\b{_escaped(name)}" if name[0].isalnum() else _escaped(name) for name in names if name not in usual),
        # The folder itself, as in `cd .claude`, or a settings file in it.
        rf"({'|'.join(map(_escaped, folders))})/?($|[^\w/.-]|{'|'.join(map(_escaped, bare))})",
    ]
    return _Text(_read("common")).substitute(
        agents=" and ".join(AGENTS[agent].title for agent in agents),
        own_rules="".join(map(_read, agents)),
        paths=_listed(map(written, paths)),
        tokens=_listed([written(keys / "hook-tokens")]),
        settings="|".join(map(_escaped, usual)),
        patterns=_listed(patterns),
        folder_patterns=_listed(f"{program} {folder}" for folder in folders for program in _FOLDER_CHANGERS),
        names="|".join(mentions),
        does_more_than_read=_DOES_MORE_THAN_READ,
    )


def _read(name: str) -> str:
    return files(__name__).joinpath(f"{name}.toml.in").read_text(encoding="utf-8")


def _last_two(path: Path) -> str:
    return "/".join(path.parts[1:][-2:])


def _as_typed(path: Path) -> str:
    """The end of the path that a command would spell out."""
    return _last_two(Path("/", path.relative_to(Path.cwd())) if Path.cwd() in path.parents else path)


def _written(path: Path, beside: Path) -> str:
    """Relative within the project and from `~` within the home, so that the file can be shared."""
    project, home = Path.cwd(), Path.home()
    if path.is_relative_to(project) and beside.is_relative_to(project) and not home.is_relative_to(project):
        relative = os.path.relpath(path, beside)
        # A link on the way would send `..` elsewhere.
        if (beside / relative).resolve() == path.resolve() and not relative.startswith("~"):
            return relative
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)


def _escaped(name: str) -> str:
    """A regular expression for the name, however the shell quotes it. No quote stays to end a CEL or TOML string."""
    return re.sub(r"[^\w/.-]+", r"\\W*", name).replace(".", r"\.")


def _listed(items: Iterable[str]) -> str:
    # A NUL stands for each space within an item, so that no line breaks there.
    quoted = (json.dumps(item, ensure_ascii=False).replace(" ", "\0") + "," for item in dict.fromkeys(items))
    lines = textwrap.wrap(" ".join(quoted), 114, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"  {line}" for line in lines).replace("\0", " ")
