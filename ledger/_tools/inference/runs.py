"""The test runs and linters in shell text: what its exit code says of each, and how much of each one's output shows."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ledger._policy.shell.programs import INTERPRETERS, RUNNERS
from ledger._policy.shell.script import Command
from ledger._tools.inference.flow import Stage, Step, steps_of
from ledger._tools.inference.forms import has_option, look_up, names, spelt, started
from ledger._tools.inference.runners import Runner, as_runner, tasks_of

_KEEP_THE_CODE = (RUNNERS.keys() | INTERPRETERS) - {"xargs", "parallel", "watch", "coproc", "setsid", "systemd-run"}
_NEVER_FAIL_FIRST = ("python", "env", "time", "nice", "command", "exec")
"""Any other wrapper may fail for a reason of its own, as `docker exec` does with no container."""
_EXCUSED = ("grep", "egrep", "fgrep", "rg", "find", "diff", "test", "[")
"""An agent may report exit code 1 as a success if the text ends with one of these, whichever command gave it."""
_SURE = frozenset(("cd", "pushd", "export", "unset", "set", "echo", "printf", "true", "sleep", "pwd"))
_QUIET = _SURE | frozenset(
    names(
        "popd|exit|source|.|rm|mkdir|cp|mv|touch|chmod|ls|wc|date|which|gofmt|goimports|black|prettier|test|[, "
        "git add|status|stash|checkout|switch|restore|fetch|branch|rev-parse, go build|clean|mod|fmt|generate, "
        "ruff format, cargo fmt, npm install|ci, pnpm|yarn|pip install, uv sync"
    )
)
"""They print nothing like a runner's summary, unless it is in their arguments."""
_QUIET_TASK = re.compile(r"(?:fmt|format|build|clean|generate)(?:[:_-].*)?")
_LEAVES = re.compile(r"\b(?:exec|trap|return|eval|alias|exit(?! [1-9]))\b|\(\)|\bfunction\b")
_MAY_STOP = re.compile(r"\bexit\b|\bset +(?:-\w+ +)*(?:-\w*[eu]|errexit)")
_PLAIN = re.compile(r"[\w@%+=:,./*…-]+")
_COUNT = re.compile(r"(?:-n ?|-|--lines[= ])(\d{1,9})|")
_HIDES_ERRORS = re.compile(r"2>(?!&1)|>&-|>&2")


class View(NamedTuple):
    """How much of a command's output reaches the agent."""

    shown: bool = True
    from_the_start: bool = True
    to_the_end: bool = True
    lines: int | None = None
    """The end is shown only if there are fewer lines than this."""


@dataclass
class Run:
    name: str
    runner: Runner
    view: View
    timed: bool
    wrapped: bool
    """What starts it may fail by itself."""
    passes_with_script: bool
    """If the script succeeded, this did."""
    fails_with_script: bool
    """If the script failed, this did, unless it was never started."""
    needs: "list[Run]"
    """It starts only if these passed."""


@dataclass
class Runs:
    runs: list[Run] = field(default_factory=list)
    noisy: bool = False
    """Some other command may print what reads as a summary."""
    said: list[str] = field(default_factory=list)
    """The arguments of the other commands."""


class _Place(NamedTuple):
    view: View
    passes: bool
    fails: bool
    needs: list[Run]


def runs_of(text: str) -> Runs:
    """Raises `Unreadable` as the shell reader does."""
    found = Runs()
    steps = steps_of(text)
    last = steps[-1].stages[-1].command if steps else None
    _walk(steps, _Place(View(), not (last and last.program in _EXCUSED), True, []), found)
    return found


def _walk(steps: Sequence[Step], place: _Place, found: Runs) -> list[Run]:
    """Returns the runs that passed if these steps, taken together, succeeded."""
    last_list = max((at for at, step in enumerate(steps) if step.after == ";"), default=0)
    proven: list[Run] = []
    pipefail = leaves = may_stop = doubtful = False
    for at, step in enumerate(steps):
        later = steps[at + 1 :]
        if step.after == ";":
            proven, doubtful = [], False
        decides = at >= last_list and not leaves and not steps[-1].detached and step.after != "||"
        passes = decides and all(one.after == "&&" for one in later)
        fails = passes and not may_stop and not doubtful and all(map(_is_sure, later))
        needs = [*place.needs, *(proven if step.after == "&&" else ())]
        passed: list[Run] = []
        for index, stage in enumerate(step.stages):
            filters = step.stages[index + 1 :]
            counts = not filters or pipefail
            view = _view(stage, filters, place.view, detached=step.detached)
            inner = _Place(view, place.passes and passes and counts, place.fails and fails and not filters, needs)
            within = _visit(stage, inner, found, piped_into=index > 0)
            passed += within if counts else ()
        proven = [] if step.after == "||" else [*proven, *passed]
        doubtful |= not _is_sure(step)
        for stage in step.stages:
            # A runner's arguments, such as the name of a test, are no keywords.
            text = stage.text if not stage.command else " ".join(stage.command.words)
            if not stage.command or stage.command.program in ("set", "exit", "exec", "trap", "eval", "alias", "return"):
                leaves |= bool(_LEAVES.search(text))
                may_stop |= bool(_MAY_STOP.search(text))
            if stage.command and stage.command.program == "set" and "pipefail" in text:
                pipefail = step.after == ";" and "+" not in text
    return [] if leaves or (steps and steps[-1].detached) else proven


def _is_sure(step: Step) -> bool:
    """Whether it fails only with a message that we know."""
    return all(stage.command and stage.command.program in _SURE for stage in step.stages)


def _visit(stage: Stage, place: _Place, found: Runs, *, piped_into: bool) -> list[Run]:
    if stage.steps:
        return _walk(stage.steps, place, found)
    if stage.command and (run := _run(stage.command, place)):
        found.runs.append(run)
        return [run]
    if stage.command and _is_quiet(stage.command):
        found.said += (*stage.command.words[1:], " ".join(stage.command.words[1:]))
    elif place.view.shown and not (piped_into and stage.command):
        found.noisy = True
    return []


def _is_quiet(command: Command) -> bool:
    tasks = tasks_of(command)
    return bool(look_up(command, _QUIET)) or (bool(tasks) and all(map(_QUIET_TASK.fullmatch, tasks)))


def _run(outer: Command, place: _Place) -> Run | None:
    timed = wrapped = False
    for command in started(outer):
        if runner := as_runner(command):
            name = " ".join(word if _PLAIN.fullmatch(word) else shlex.quote(word) for word in spelt(command.words))
            return Run(name, runner, place.view, timed, wrapped, place.passes, place.fails, place.needs)
        wrapper = look_up(command, _KEEP_THE_CODE)
        if not wrapper or (wrapper.name.startswith(("docker", "podman")) and has_option(command.words, "-d --detach")):
            break
        timed |= wrapper.name.endswith("timeout")
        wrapped |= wrapper.name not in _NEVER_FAIL_FIRST
    return None


def _view(stage: Stage, filters: Sequence[Stage], outer: View, *, detached: bool) -> View:
    view = outer._replace(to_the_end=False) if detached else outer
    for one in (stage, *filters):
        if re.search(r"(?<![2>])>(?!&)", one.redirects):
            return View(shown=False, to_the_end=False)
        if _HIDES_ERRORS.search(one.redirects):
            view = view._replace(to_the_end=False)
    for one in filters:
        program, arguments = (one.command.program, " ".join(one.command.words[1:])) if one.command else ("", "")
        count = _COUNT.fullmatch(arguments)
        if program == "head" and count:
            lines = int(count[1] or 10)
            view = view._replace(lines=min(lines, view.lines or lines))
        elif not (program == "tee" or (program in ("tail", "cat") and count and view.lines is None)):
            view = view._replace(to_the_end=False)
        elif program == "tail":
            view = view._replace(from_the_start=False)
    return view
