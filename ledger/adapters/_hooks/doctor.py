"""Whether the hooks that an agent would load in a folder will do their work, and whether they did last time.

It changes nothing. It runs no command that settings name, because those may have come with somebody else's repository.
"""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import filterfalse, takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from ledger._domain.hooked import agent_source
from ledger._domain.times import shifted
from ledger._errors import LedgerError, NoLedgerError
from ledger._policy.rules import Rules
from ledger._store import Store
from ledger._store.location import file_of
from ledger._tools.tool_map import ToolMap
from ledger.adapters._hooks import flags, places, switches
from ledger.adapters._hooks.last_prompt import Prompt, changed_at, last_prompt
from ledger.adapters._hooks.places import Place
from ledger.adapters._hooks.served import granting, spool
from ledger.adapters._hooks.served.troubles import HookError
from ledger.adapters._hooks.session import last_record
from ledger.adapters._hooks.settings import EVENTS, Hook, install, our_hooks, program

Check = Literal["installed", "complete", "enabled", "trusted", "program", "policy", "tools", "ledger", "firing"]
Status = Literal["ok", "note", "problem"]

_SLACK_SECONDS = 60
"""An agent may stamp a prompt only when all hooks on it have ended, ours among them."""


class Finding(NamedTuple):
    check: Check
    status: Status
    message: str
    mend: str | None = None
    """The shell command that mends it, or opens what must be changed by hand."""


class Report(NamedTuple):
    vendor: str
    settings: Path | None
    """The file that the findings are about. None stands for the agent's settings as a whole."""
    findings: list[Finding]


class _Installation(NamedTuple):
    """Our hooks in one file."""

    vendor: str
    place: Place
    hooks: list[Hook]
    program: list[str]
    flags: flags.Flags

    def reinstall(self, **changed: Any) -> str:
        chosen = self.flags._replace(**changed)
        # `install` writes neither TOML nor a password, and a password must not be shown.
        if self.place.path.suffix == ".toml" or re.search(
            r"://[^:]*:.*@|password|^\s*http.*[@?#]", unquote(chosen.db), re.IGNORECASE
        ):
            return _edit(self.place.path)
        if chosen.served:
            words = chosen._replace(policy=None, tools=None, token_file=None).words()
        else:
            words = chosen.words() if chosen.policy or chosen.observe else [*chosen.words(), "--policy", "policy.toml"]
        return shlex.join(["ledger", "hook", "install", *words, "--settings", str(self.place.path)])


def examine(folder: Path, vendor: str | None = None, only: Path | None = None) -> list[Report]:
    """An agent without hooks is a problem if it was asked about, or if no agent has any."""
    vendors = [vendor] if vendor else list(EVENTS)
    found = {name: list(_reports(name, folder, only)) for name in vendors}
    status: Status = "note" if any(found.values()) else "problem"
    return [report for name in vendors for report in found[name] or [_not_installed(name, folder, only, status)]]


def _not_installed(vendor: str, folder: Path, only: Path | None, status: Status) -> Report:
    root, main = places.checkout(folder)
    usual = main / (".codex/hooks.json" if vendor == "codex" else ".claude/settings.local.json")
    command = shlex.join(["ledger", "hook", "install", vendor, "--settings", str(only or usual)])
    if vendor == "codex" and root != main and not only:
        command = f"mkdir -p {shlex.quote(str(root / '.codex'))} && {command}"
    message = f"None of our hooks is in {only or f'the settings that it loads in {folder}'}."
    return Report(vendor, only, [Finding("installed", status, message, f"{command} --policy policy.toml")])


def _reports(vendor: str, folder: Path, only: Path | None) -> Iterator[Report]:
    loaded = places.places(vendor, folder)
    chosen = [place for place in loaded if not only or os.path.realpath(place.path) == os.path.realpath(only)]
    for place in chosen or ([Place(only)] if only else []):
        try:
            hooks = list(our_hooks(vendor, places.read(place.path)))
            if not hooks:
                continue
            installation = _understood(vendor, place, hooks, folder)
        except (OSError, ValueError) as error:
            finding = Finding("installed", "problem", f"The file is of no use as it is: {error}", _edit(place.path))
            yield Report(vendor, place.path, [finding])
        else:
            yield Report(vendor, place.path, list(_findings(installation, folder, loaded)))


def _understood(vendor: str, place: Place, hooks: list[Hook], folder: Path) -> _Installation:
    """Raises `ValueError` for flags that a hook would refuse."""
    judge = next((hook for hook in hooks if hook.event == "PreToolUse"), hooks[0])
    words = _words(judge, folder)
    start = words.index("hook")
    return _Installation(vendor, place, hooks, words[:start], flags.parse(words[start + 1 :]))


def _words(hook: Hook, folder: Path) -> list[str]:
    """Our command as the shell would expand it, without what follows it."""
    words = takewhile(lambda word: word not in ("||", "&&", ";", "|"), shlex.split(hook.handler["command"]))
    expanded = []
    for word in (word for word in words if not word.lstrip("12&").startswith(">")):
        for variable in ("$CLAUDE_PROJECT_DIR", "${CLAUDE_PROJECT_DIR}"):
            word = word.replace(variable, str(folder))
        expanded.append(os.path.expanduser(os.path.expandvars(word)))
    return expanded


def _findings(ours: _Installation, folder: Path, loaded: list[Place]) -> Iterator[Finding]:
    yield _installed(ours, loaded)
    yield from _complete(ours, folder)
    yield from _enabled(ours, folder)
    if ours.vendor == "codex":
        yield from _trusted(ours)
    yield _program_works(ours)
    for gone in filterfalse(os.path.isdir, ours.flags.watch):
        others = tuple(one for one in ours.flags.watch if one != gone)
        yield Finding("installed", "problem", f"The watched folder {gone} is gone.", ours.reinstall(watch=others))
    if ours.flags.served:
        yield from _server(ours, folder)
    else:
        yield from _files_load(ours)
        yield from _records(ours, folder)


def _installed(ours: _Installation, loaded: list[Place]) -> Finding:
    path = ours.place.path
    if ours.vendor == "codex" and (why := switches.codex_refuses(path, places.read(path))):
        return Finding("installed", "problem", f"Codex skips this whole file, because {why}.", _edit(path))
    if ours.place in loaded:
        mode = "record every call and block none" if ours.flags.observe else "enforce a policy"
        return Finding("installed", "ok", f"The hooks are installed, and {mode}.")
    if ours.vendor == "codex":
        usual = ours._replace(place=loaded[-1])
        return Finding("installed", "problem", "Codex does not load this file in this folder.", usual.reinstall())
    return Finding("installed", "note", "In this folder, Claude Code loads this file only if it is told to.")


def _complete(ours: _Installation, folder: Path) -> Iterator[Finding]:
    wanted = {hook.event: hook for hook in our_hooks(ours.vendor, install({}, ours.flags))}
    guards = [hook for hook in ours.hooks if hook.event in wanted and _guards(wanted[hook.event])]
    usual = [*ours.program, "hook", *ours.flags.words()]
    faults = {
        "There is no hook for {}.": places.events_without(ours.vendor, ours.hooks),
        "A matcher keeps some calls from {}.": _events(h for h in ours.hooks if h.matcher not in (None, "", "*", ".*")),
        "The agent does not wait for {}.": _events(hook for hook in ours.hooks if hook.handler.get("async")),
        "Without `|| exit 2`, a call runs if {} cannot start.": _events(hook for hook in guards if not _guards(hook)),
        "Other flags or another program answer {}.": _events(
            h for h in ours.hooks if _spelled(ours, h, folder) != usual
        ),
    }
    for message, events in faults.items():
        if events:
            yield Finding("complete", "problem", message.format(", ".join(events)), ours.reinstall())
    if not any(faults.values()):
        yield Finding("complete", "ok", f"All {len(EVENTS[ours.vendor])} events have a hook.")


def _guards(hook: Hook) -> bool:
    return bool(hook.handler["command"].split()[-3:] == ["||", "exit", "2"])


def _spelled(ours: _Installation, hook: Hook, folder: Path) -> list[str] | None:
    """A hook's command with its flags in the usual order."""
    try:
        alone = _understood(ours.vendor, ours.place, [hook], folder)
    except ValueError:
        return None
    return [*alone.program, "hook", *alone.flags.words()]


def _events(hooks: Iterable[Hook]) -> list[str]:
    return list(dict.fromkeys(hook.event for hook in hooks))


def _enabled(ours: _Installation, folder: Path) -> Iterator[Finding]:
    problems = []
    if off := switches.switched_off(ours.vendor, folder):
        path, key = off
        by_command = (path, key) == (switches.codex_config(), "features.hooks")
        mend = "codex features enable hooks" if by_command else _edit(path)
        problems.append((f"Every hook is switched off by {key} in {path}. Take that out.", mend))
    if ours.vendor == "codex" and (project := ours.place.folder) and not switches.codex_trusts_project(project):
        entry = f'trust_level = "trusted" under [projects."{places.checkout(project).main}"]'
        message = f"Codex does not trust this project, so it skips the project's hooks. Set {entry}."
        problems.append((message, _edit(switches.codex_config())))
    for message, mend in problems:
        yield Finding("enabled", "problem", message, mend)
    if not problems:
        yield Finding("enabled", "ok", "No setting of the user or the project switches them off.")


def _trusted(ours: _Installation) -> Iterator[Finding]:
    trust = [(hook, switches.codex_trust(ours.place.path, hook)) for hook in ours.hooks]
    for state, why, verb in (("untrusted", "are new or changed", "trust"), ("disabled", "are switched off", "enable")):
        if events := _events(hook for hook, found in trust if found == state):
            message = f"Codex skips hooks that {why}, and says nothing: {', '.join(events)}."
            yield Finding("trusted", "problem", f"{message} Start it, and {verb} them with /hooks.", "codex")
    if all(found == "trusted" for _, found in trust):
        yield Finding("trusted", "ok", "Codex trusts each of them.")


def _program_works(ours: _Installation) -> Finding:
    named, (own, *arguments) = shlex.join(ours.program), program(ours.flags)
    path = shutil.which(ours.program[0])
    scripts = [word for word in ours.program[1:] if word.endswith(".py")]
    if not (path and _interpreter_exists(path) and all(map(os.path.isfile, scripts))):
        return Finding("program", "problem", f"{named} is gone, or cannot be started.", ours.reinstall())
    alike = os.path.basename(path) in ("ledger", "execution-ledger") or ours.program[1:] == arguments
    if alike and os.path.realpath(os.path.dirname(path)) == os.path.realpath(os.path.dirname(own)):
        return Finding("program", "ok", f"{named} is this installation.")
    message = f"{named} is not this installation, and was not tried. An older one passes over newer events."
    return Finding("program", "note", message, ours.reinstall())


def _interpreter_exists(script: str) -> bool:
    """A script of an environment that was moved still names the old one."""
    try:
        with open(script, "rb") as file:
            first = file.readline(4096)
    except OSError:
        return False
    return not first.startswith(b"#!") or any(os.access(word, os.X_OK) for word in first[2:].split()[:1])


def _files_load(ours: _Installation) -> Iterator[Finding]:
    if policy := ours.flags.policy:
        yield _loads("policy", "The policy", policy, Rules.load, ours.reinstall(policy="policy.toml"))
    elif not ours.flags.observe:
        message = "With no --policy and no --observe, every call is blocked."
        yield Finding("policy", "problem", message, ours.reinstall())
    if tools := ours.flags.tools:
        yield _loads("tools", "The tool map", tools, ToolMap, ours.reinstall(tools=None))


def _loads(check: Check, what: str, path: str, load: Callable[[str], object], if_gone: str) -> Finding:
    try:
        load(path)
    except (LedgerError, OSError) as error:
        mend = _edit(Path(path)) if os.path.isfile(path) else if_gone
        return Finding(check, "problem", f"{what} does not load: {error}", mend)
    return Finding(check, "ok", f"{what} {path} loads.")


def _records(ours: _Installation, folder: Path) -> Iterator[Finding]:
    prompt, recorded = last_prompt(ours.vendor, folder), None
    try:
        with closing(Store(ours.flags.db, "read")) as store:
            recorded = last_record(store, agent_source(ours.vendor, prompt.session_id)) if prompt else None
            state = f"The ledger {store.database.location} opens."
    except (LedgerError, OSError) as error:
        state = "There is no ledger yet. The first hook creates it."
        if not (isinstance(error, NoLedgerError) and (error.blank or not os.path.exists(file_of(ours.flags.db) or ""))):
            message = f"The ledger does not open: {error}. Mend that, or begin another."
            yield Finding("ledger", "problem", message, ours.reinstall(db="new-ledger.db"))
            return
    yield _unwritable(file_of(ours.flags.db)) or Finding("ledger", "ok", state)
    yield _firing(ours, folder, prompt, recorded)


def _server(ours: _Installation, folder: Path) -> Iterator[Finding]:
    """LEDGER_TOKEN is sent to no address that only the settings name."""
    file, prompt = ours.flags.token_file, last_prompt(ours.vendor, folder)
    if not (file or ours.flags.policy or ours.flags.tools or os.environ.get("LEDGER_DB") == ours.flags.db):
        message = "These hooks need LEDGER_TOKEN from the agent, and are slow. Their server was not tried."
        yield Finding("ledger", "note", message, ours.reinstall())
        return
    if file and os.path.isfile(file) and not granting.is_granted(file):
        yield Finding("ledger", "note", f"{file} is not in this LEDGER_HOME, so its server was not tried.")
        return
    try:
        access = granting.access_of(ours.flags)
        if waiting := spool.letters(access.spool_folder):
            yield Finding(
                "ledger", "note", f"Events that wait in {access.spool_folder} for a later hook: {len(waiting)}."
            )
        name = granting.agent_of(access, ours.flags.agent)
        recorded = prompt and granting.ask(access, "last_hooked", vendor=ours.vendor, session_id=prompt.session_id)
    except (LedgerError, HookError, OSError) as error:
        message = f"The hooks cannot use their server: {error}. To renew the token, set LEDGER_TOKEN and install again."
        yield Finding("ledger", "problem", message, ours.reinstall())
        return
    if file and os.stat(file).st_mode & 0o077:
        yield Finding("ledger", "problem", f"Other users may read {file}.", shlex.join(["chmod", "600", file]))
    else:
        yield Finding("ledger", "ok", f"The server {access.url} answers, and knows the token as that of {name}.")
    yield _firing(ours, folder, prompt, recorded if isinstance(recorded, str) else None)


def _unwritable(file: str | None) -> Finding | None:
    if file is None:
        return None
    parent = os.path.dirname(os.path.abspath(file))
    if not os.path.isdir(parent):
        return Finding("ledger", "problem", f"The folder of {file} is gone.", shlex.join(["mkdir", "-p", parent]))
    if closed := [path for path in (parent, file) if os.path.exists(path) and not os.access(path, os.W_OK)]:
        return Finding(
            "ledger", "problem", f"The ledger {file} cannot be written.", shlex.join(["chmod", "u+w", *closed])
        )
    return None


def _firing(ours: _Installation, folder: Path, prompt: Prompt | None, recorded: str | None) -> Finding:
    again = "Give it a prompt here, and ask again."
    if prompt is None:
        return Finding("firing", "note", f"The agent has no log of a prompt in this folder. {again}")
    asked = f"prompt in this folder, of {_shown(prompt.time)}"
    if recorded and recorded >= shifted(prompt.time, -_SLACK_SECONDS):
        return Finding("firing", "ok", f"They heard the newest {asked}. The last record is of {_shown(recorded)}.")
    if prompt.time < max(map(changed_at, [ours.place.path, *switches.deciding_files(ours.vendor, folder)])):
        return Finding("firing", "note", f"The settings have changed since the newest {asked}. {again}")
    last = f"Its session's last record is of {_shown(recorded)}." if recorded else "Its session has no record."
    message = f"No hook heard the newest {asked}. {last} Start the agent anew, and see that /hooks lists ours."
    return Finding("firing", "problem", message, "codex" if ours.vendor == "codex" else "claude")


def _shown(time: str) -> str:
    return f"{time[:19]}Z"


def _edit(path: Path) -> str:
    return f"${{EDITOR:-vi}} {shlex.quote(str(path))}"
