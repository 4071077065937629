"""Whether each test run or linter in a command passed, by the exit code or by what it printed."""

import re
from typing import Literal

from ledger._domain.findings import CheckStatus
from ledger._policy.shell.script import Unreadable
from ledger._tools.inference.runners import NEVER_RAN, SUMMARIES, TASK_FAILED
from ledger._tools.inference.runs import Run, Runs, runs_of

Basis = Literal["exit code", "summary"]
_Verdict = tuple[CheckStatus, Basis]

_MOST_READ = 256 * 1024
"""Of longer output, only the end is read."""
_LONGEST_LINE = 400
_COLOUR = re.compile(r"\x1b\[[\d;?]{0,40}[A-Za-z]")
_TASK_PREFIX = re.compile(r"^\[[a-z][\w:-]*\] ", re.MULTILINE)
_LAUNCHED = re.compile(r"Command (?:running in|was \w+ backgrounded|.{0,80} moved to the) ?(?:background|by user)")
_NOT_ITS_OWN_CODE = re.compile(r"(?:Error: )?(?:Exit code:? (?:12[4-9]|1[3-5]\d)\b|<tool_use_error>|Command timed out)")
_CUT = re.compile(r"<persisted-output>|\b(?:lines|characters|chars|tokens) truncated|[Oo]utput truncated")
_SHELL_FAILED = re.compile(
    r"(?im)\b(?:cd|pushd):|^(?:[\w/]*sh|\(eval\)):.*(?:no such file|permission denied|no matches)"
)


class _Output:
    def __init__(self, text: str) -> None:
        lines = _COLOUR.sub("", text[-_MOST_READ:]).replace("\r\n", "\n").split("\n")
        self.lines = len(lines)
        self.text = "\n".join(line[:_LONGEST_LINE] for line in lines)
        self.cut = len(text) > _MOST_READ or bool(_CUT.search(self.text))
        self.failed_tasks = set(map("".join, TASK_FAILED.findall(self.text)))
        self.never_ran = bool(NEVER_RAN.search(self.text) or _SHELL_FAILED.search(self.text))
        self._bare = _TASK_PREFIX.sub("", self.text)
        self._said: dict[tuple[str, str], bool] = {}

    def says(self, what: Literal["failed", "passed", "empty"], summaries: tuple[str, ...]) -> set[str]:
        """Those of the summaries that stand in it."""
        for name in summaries:
            if (what, name) not in self._said:
                pattern = getattr(SUMMARIES[name], what)
                self._said[what, name] = bool(pattern and re.search(f"(?m)^(?:{pattern})", self._bare))
        return {name for name in summaries if self._said[what, name]}


def verdicts(command: str, succeeded: bool, text: str) -> list[tuple[str, CheckStatus, Basis]]:
    try:
        found = runs_of(command)
    except Unreadable:
        return []
    if not found.runs or _LAUNCHED.match(text):
        return []
    output = _Output(text)
    killed = not succeeded and bool(_NOT_ITS_OWN_CODE.match(text))
    readable = not found.noisy and not _imitates(found)
    judged: dict[int, _Verdict] = {}
    for run in reversed(found.runs):
        summary = _by_summary(run, found.runs, output, killed=killed) if readable and run.view.shown else None
        if summary == "skipped":
            judged[id(run)] = ("skipped", "summary")
        elif succeeded and run.passes_with_script:
            judged[id(run)] = ("passed", "exit code")
        elif not succeeded and run.fails_with_script and not killed and _started(run, output):
            judged[id(run)] = ("failed", "exit code")
        elif summary:
            judged.setdefault(id(run), (summary, "summary"))
        if id(run) in judged:
            judged.update({id(earlier): ("passed", "exit code") for earlier in run.needs})
    return [(run.name, *judged[id(run)]) for run in found.runs if id(run) in judged]


def _started(run: Run, output: _Output) -> bool:
    summed_up = bool(output.says("failed", run.runner.summaries))
    if run.runner.task:
        return not output.never_ran and (summed_up or bool(output.failed_tasks) or not run.wrapped)
    return summed_up or not (output.never_ran or (run.wrapped and (run.timed or run.runner.summaries)))


def _imitates(found: Runs) -> bool:
    said = _Output("\n".join(found.said).replace("\\n", "\n").replace("\\t", "\t"))
    return bool(found.said and (said.says("passed", tuple(SUMMARIES)) or said.says("failed", tuple(SUMMARIES))))


def _by_summary(run: Run, runs: list[Run], output: _Output, *, killed: bool) -> CheckStatus | None:
    others = [other for other in runs if other is not run]
    shared = {name for other in others if other.view.shown for name in other.runner.summaries}
    own = tuple(name for name in run.runner.summaries if name not in shared)
    if output.says("failed", own) or any(_is_task_of(task, run, others) for task in output.failed_tasks):
        return None if output.never_ran and run.runner.task else "failed"
    view = run.view
    if killed or output.cut or not view.to_the_end or (view.lines is not None and output.lines >= view.lines):
        return None
    if run.runner.task:
        # A task may run anything, so each sign of a failure must be another's.
        unclaimed = tuple(name for name in SUMMARIES if name not in shared or name in run.runner.summaries)
        strays = [task for task in output.failed_tasks if not any(_is_task_of(task, one, [run]) for one in others)]
        if strays or output.never_ran or output.says("failed", unclaimed):
            return None
    if passed := output.says("passed", own):
        return None if run.timed and (run.runner.task or any(SUMMARIES[one].in_parts for one in passed)) else "passed"
    # The parts that `tail` leaves out may have had tests.
    empty = output.says("empty", own)
    return "skipped" if empty and (view.from_the_start or not any(SUMMARIES[one].in_parts for one in empty)) else None


def _is_task_of(task: str, run: Run, others: list[Run]) -> bool:
    """`lint:go` is part of `lint`, unless another run names it more closely."""

    def closeness(one: Run) -> int:
        name = one.runner.task
        return len(name) if name and (task == name or task.startswith(f"{name}:")) else 0

    return closeness(run) > max(map(closeness, others), default=0)
