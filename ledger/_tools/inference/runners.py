"""The programs that run tests or lint, and the lines in which they sum up."""

import re
from typing import Literal, NamedTuple

from ledger._policy.shell.script import Command
from ledger._tools.inference.forms import look_up, names, split

Kind = Literal["test", "lint"]


class Summary(NamedTuple):
    """Patterns for the start of a line."""

    kind: Kind
    failed: str
    passed: str = ""
    empty: str = ""
    """It found no test to run."""
    in_parts: bool = False
    """It says `passed` of each part, so a run that is cut short reads like a pass."""


_SOME = r"[1-9]\d*"
_PYTEST_END = r"(?:, \d+ \w+)* in [\d.]+s"
SUMMARIES = {
    "go": Summary(
        "test",
        r"FAIL$|FAIL\t\S|--- FAIL: ",
        r"ok  ?\t\S+\t(?!.*\[no tests to run\])",
        r"ok  ?\t.*\[no tests to run\]|\? +\t\S+\t\[no test files\]",
        in_parts=True,
    ),
    "pytest": Summary(
        "test",
        rf"(?:=+ )?(?:\d+ \w+, )*{_SOME} (?:failed|errors?){_PYTEST_END}|(?:FAILED|ERROR) \S+\.py\b"
        r"|(?:FAIL|ERROR:) (?:Required test coverage|Coverage failure)|!+ (?:KeyboardInterrupt|Interrupted)",
        rf"(?:=+ )?{_SOME} passed{_PYTEST_END}",
        rf"(?:=+ )?(?:no tests ran|\d+ (?:skipped|deselected)){_PYTEST_END}",
    ),
    "unittest": Summary(
        "test",
        r"FAILED \((?:failures|errors|unexpected successes)=",
        rf"Ran {_SOME} tests? in \S+\n\nOK\b",
        r"Ran 0 tests in ",
    ),
    "jest": Summary(
        "test",
        rf" *(?:Tests:?|Test Suites:|Test Files) +{_SOME} failed| +Errors +{_SOME} error|Jest: .*threshold",
        rf" *Tests:? +(?:\d+ (?:skipped|todo), )*{_SOME} passed",
        r"No test(?:s| files) found",
    ),
    "mocha": Summary("test", rf" +{_SOME} (?:failing|failed)$", rf" +{_SOME} (?:passing|passed) \(\d"),
    "node": Summary("test", rf"[#\u2139] (?:fail|cancelled) {_SOME}$", rf"[#\u2139] pass {_SOME}\n. fail 0$"),
    "bun": Summary("test", rf" +{_SOME} fail$", r" +0 fail$"),
    "cargo": Summary(
        "test",
        r"test result: FAILED|error: (?:test failed|doctest failed|test run failed|could not compile)",
        rf"test result: ok\. {_SOME} passed| +Summary \[.*\] \d+ tests? run: {_SOME} passed(?!.*failed)",
        in_parts=True,
    ),
    "rspec": Summary(
        "test",
        rf"\d+ (?:examples?|tests?|runs), (?:\d+ assertions, )?(?:{_SOME} failures?|0 failures, {_SOME} errors?)",
        rf"{_SOME} (?:examples?|tests?|runs), (?:\d+ assertions, )?0 failures",
    ),
    "maven": Summary("test", r"(?:\[\w+\] )?BUILD FAIL(?:URE|ED)", r"(?:\[INFO\] )?BUILD SUCCESS"),
    "dotnet": Summary(
        "test",
        rf"Failed! +- Failed:|Test Run Failed|Test summary: total: \d+, failed: {_SOME}|.{{1,300}}: error CS\d",
        r"Passed! +- Failed: +0,|Test Run Successful|Test summary: total: \d+, failed: 0",
        in_parts=True,
    ),
    "phpunit": Summary("test", r"(?:FAILURES|ERRORS)!$", rf"OK \({_SOME} tests?"),
    "ctest": Summary("test", rf"\d+% tests passed, {_SOME} tests? failed", r"100% tests passed"),
    "golangci-lint": Summary("lint", rf"{_SOME} issues?:$|\S+\.go:\d+:\d+: .* \([a-z]\w+\)$", r"0 issues\.$"),
    "ruff": Summary(
        "lint",
        rf"Found \d+ errors?(?:\.$| \(\d+ fixed, {_SOME} remaining)|\d+ files? would be reformatted",
        r"All checks passed!|Found \d+ errors? \(\d+ fixed, 0 remaining|\d+ files? already formatted",
    ),
    "mypy": Summary("lint", r"Found \d+ errors? in \d+ files? \(", r"Success: no issues found"),
    "pyright": Summary("lint", rf"{_SOME} errors?, \d+ warnings?, ", r"0 errors, \d+ warnings?, "),
    "eslint": Summary("lint", rf"\u2716 \d+ problems? \({_SOME} errors?|ESLint found too many warnings"),
    "tsc": Summary("lint", r"(?:\S+(?:: | - ))?error TS\d+: "),
    "prettier": Summary("lint", r"(?:\[warn\] )?Code style issues found", r"All matched files use Prettier"),
    "clippy": Summary("lint", r"error: could not compile", r" +Finished .* target\(s\) in "),
    "rubocop": Summary("lint", rf"\d+ files? inspected, {_SOME} offenses? detected$", r"\d+ files? inspected, no off"),
}

_RUNNERS: dict[str, tuple[Kind, str]] = {
    "go test": ("test", "go"),
    "pytest|py.test": ("test", "pytest"),
    "unittest, manage.py test": ("test", "unittest"),
    "jest|vitest": ("test", "jest"),
    "mocha, playwright test": ("test", "mocha"),
    "bun test": ("test", "bun"),
    "cargo test, cargo nextest run": ("test", "cargo"),
    "rspec, mix|rails test": ("test", "rspec"),
    "dotnet test": ("test", "dotnet"),
    "phpunit": ("test", "phpunit"),
    "ctest": ("test", "ctest"),
    "tox|nox|gotestsum|bats, deno|swift|flutter|dart|bazel test": ("test", ""),
    "golangci-lint run": ("lint", "golangci-lint"),
    "ruff check": ("lint", "ruff"),
    "mypy": ("lint", "mypy"),
    "pyright|basedpyright": ("lint", "pyright"),
    "eslint": ("lint", "eslint"),
    "tsc|vue-tsc": ("lint", "tsc"),
    "cargo clippy|check": ("lint", "clippy"),
    "rubocop": ("lint", "rubocop"),
    "go vet, staticcheck|flake8|pylint|shellcheck|hadolint|actionlint|yamllint|stylelint|oxlint|lint-imports, "
    "biome check|lint|ci, deno lint|check, pre-commit run": ("lint", ""),
}
_RUNNERS_BY_NAME = {name: runner for listed, runner in _RUNNERS.items() for name in names(listed)}
_WITH_OPTION: dict[str, tuple[str, Kind, str]] = {
    "node": ("--test", "test", "node"),
    "ruff format": ("--check", "lint", "ruff"),
    "prettier": ("--check", "lint", "prettier"),
    "black": ("--check", "lint", ""),
    "cargo fmt": ("--check", "lint", ""),
}
_TASK_RUNNERS = frozenset(names("make|just|task|rake|mise, npm|pnpm|yarn, npm|pnpm|yarn|bun|mise|turbo run, deno task"))
_BUILD_TOOLS = frozenset(("mvn", "mvnw", "gradle", "gradlew"))
_TAKE_MANY_TASKS = _BUILD_TOOLS | {"make", "rake"}
_TASK_OPTIONS = "-C= -f= -j= -w= -F= -pl= -x= --filter= --workspace= --prefix= --dir= --cwd= --tests="
_TASKS: dict[Kind, re.Pattern[str]] = {
    "test": re.compile(r"(?:(?::[\w-]+)*:|(?:unit|integration|e2e)[:_-])?(?:tests?|spec)(?:[:_-].*)?"),
    "lint": re.compile(r"(?:lint|check|type-?check|vet)(?:[:_-].*)?|(?:fmt|format)[:_-]check"),
}
_NO_RUN = re.compile(
    r"--?(?:h|help|version|list|list-?[tT]ests|co|collect-only|fixtures|markers|no-run|dry-run|init|show-?[cC]onfig"
    r"|print-config|show-settings|show-files|watch|watchAll|exit-zero|issues-exit-code|if-present|DskipTests)(?:=.*)?"
)
_NO_RUN_WITH = {"go test": ("-c", "-n"), "make": ("-n", "-q", "-i"), "just": ("-n",), "tsc": ("-v", "-w")}
_CHORES = re.compile(r"[:_-](?:watch|setup|install|clean|build|deps|update|up|down)\b")

TASK_FAILED = re.compile(
    r"^(?:\[(\S+)\] ERROR task failed|g?make(?:\[\d+\])?: \*\*\* \[(?:[^]\n]*: )?([^]\s]+)\] Error"
    r"|error: [Rr]ecipe `(\S+)` failed|task: Failed to run task \"(\S+)\"|npm (?:ERR!|error) | ?ELIFECYCLE "
    r"|error Command failed with exit code|error: script \"(\S+)\" exited|rake aborted!)",
    re.MULTILINE,
)
"""A task runner's own word that a task failed. A group holds the task's name, if it gives one."""

NEVER_RAN = re.compile(
    r"^(?:[^\n:]{0,80}: ){0,3}(?:command not found|not found$|No module named (?:pytest|mypy|ruff)$"
    r"|\*\*\* No rule to make target|Failed to spawn|cannot find main module|unrecognized arguments"
    r"|unknown (?:flag|option)|unexpected argument|flag provided but not defined|updates to go\.mod needed"
    r"|pattern \S+ directory prefix|file or directory not found)"
    r"|^npm (?:ERR!|error) (?:Missing script|could not determine executable|code ENOENT)"
    r'|^level=error msg="Running error'
    r"|^mise ERROR (?:no tasks? |.*not trusted|error parsing config)|^error: Justfile does not contain",
    re.MULTILINE,
)
"""Something could not be started, so a failure may not be a runner's verdict."""


class Runner(NamedTuple):
    kind: Kind
    summaries: tuple[str, ...]
    """Those that it may print."""
    task: str | None = None
    """It is a project's own task, which may run anything."""


def as_runner(command: Command) -> Runner | None:
    if any(_NO_RUN.fullmatch(word) for word in command.words[1:]):
        return None
    entry = look_up(command, _ALL)
    if not entry or any(word in _NO_RUN_WITH.get(entry.name, ()) for word in entry.arguments):
        return None
    if entry.name in _RUNNERS_BY_NAME:
        kind, summary = _RUNNERS_BY_NAME[entry.name]
        return Runner(kind, tuple(summary.split()))
    if entry.name in _WITH_OPTION:
        option, kind, summary = _WITH_OPTION[entry.name]
        return Runner(kind, tuple(summary.split())) if option in entry.arguments else None
    for task in tasks_of(command):
        if entry.name in _BUILD_TOOLS and (task in ("verify", "check") or _TASKS["test"].fullmatch(task)):
            return Runner("test", ("maven",))
        for kind, pattern in _TASKS.items():
            if pattern.fullmatch(task) and not _CHORES.search(task):
                # By GNU's convention, `make check` runs the tests.
                kind = "test" if (entry.name, task) == ("make", "check") else kind
                return Runner(kind, tuple(name for name, one in SUMMARIES.items() if one.kind == kind), task)
    return None


def tasks_of(command: Command) -> list[str]:
    """The tasks that it asks of a task runner."""
    entry = look_up(command, _TASK_RUNNERS | _BUILD_TOOLS)
    tasks = split(entry.arguments, _TASK_OPTIONS)[1] if entry else []
    return tasks if entry and entry.name in _TAKE_MANY_TASKS else tasks[:1]


_ALL = {*_RUNNERS_BY_NAME, *_WITH_OPTION, *_TASK_RUNNERS, *_BUILD_TOOLS}
