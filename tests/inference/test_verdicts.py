import os
import shutil
import subprocess
import sys

import pytest

from ledger._tools.inference import Judged, judge
from tests.support import missing

PYTHON = f"{sys.executable} -m"
TEST = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self):\n        assert @\n"
GO_TEST = 'package a\nimport "testing"\nfunc TestA(t *testing.T) { if !@ { t.Fail() } }\n'
PROJECTS = {
    # The command, its files, and what `@` is in them for a pass and for a failure.
    "pytest": (f"{PYTHON} pytest", {"test_a.py": TEST}, "1", "0"),
    "pytest -q": (f"{PYTHON} pytest -q --color=yes", {"test_a.py": TEST}, "1", "("),
    "unittest": (f"{PYTHON} unittest", {"test_a.py": TEST}, "1", "0"),
    "ruff": (f"{PYTHON} ruff check --isolated .", {"a.py": "@\n"}, "a = 1", "import os"),
    "mypy": (f"{PYTHON} mypy --cache-dir ../cache a.py", {"a.py": "a: int = @\n"}, "1", "'one'"),
    "go": (
        "go test ./...",
        {"go.mod": "module a\n", "a_test.go": GO_TEST, "z/a_test.go": GO_TEST.replace("@", "true")},
        "true",
        "false",
    ),
    "make": ("make test", {"Makefile": f"test:\n\t{PYTHON} unittest\n\t@\n", "test_a.py": TEST}, "true", "false"),
}


@pytest.mark.parametrize("expected", ["passed", "failed"])
@pytest.mark.parametrize("name", PROJECTS)
def test_real_runners_are_judged_as_they_ended(tmp_path, tmp_path_factory, name, expected):
    command, files, good, bad = PROJECTS[name]
    if not shutil.which(command.split()[0]):
        # Only this test needs Go or make, so CI may lack them.
        pytest.skip(f"{name} is not installed")
    for path, text in files.items():
        value = good if expected == "passed" else bad
        (file := tmp_path / "app" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text.replace("@", "1" if (name, path) == ("make", "test_a.py") else value))
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment |= {"GOCACHE": str(tmp_path_factory.getbasetemp() / "go"), "GOPROXY": "off"}

    def verdicts(shape):
        text = "cd app && " + shape.replace("@", command)
        bash = shutil.which("bash") or missing("bash")
        done = subprocess.run([bash, "-c", text], cwd=tmp_path, env=environment, capture_output=True, text=True)
        status = "failed" if done.returncode else "succeeded"
        return [verdict[1:] for verdict in judge(text, status, done.stdout + done.stderr)]

    assert verdicts("@") == [(expected, "exit code")]
    assert verdicts("@ 2>&1 | tail -5") == verdicts("@ || true") == [(expected, "summary")]
    assert verdicts("@ >/dev/null 2>&1; echo done") == []
    assert verdicts("@ 2>&1 | grep -i -e ok -e pass -e success") in (
        [],
        [("failed", "summary")] * (expected == "failed"),
    )
    assert verdicts("cd nowhere && @") == verdicts("ls nowhere && @") == []


OK, FAIL = "ok  \ta/b\t0.1s\n", "FAIL\ta/c\t0.1s\nFAIL\n"


@pytest.mark.parametrize(
    ("command", "status", "output", "expected"),
    [
        ("ruff check && mypy . && pytest", "succeeded", "", "passed passed passed"),
        (
            "ruff check && mypy . && pytest",
            "failed",
            "Found 1 error in 1 file (checked 2 source files)",
            "passed failed",
        ),
        ("ruff check && pytest", "failed", "Exit code 1", ""),
        ("ruff check; pytest", "succeeded", "Found 2 errors.\n", "failed passed"),
        ("tsc && go test | tail", "succeeded", FAIL, "passed failed"),
        ("pytest && rm a", "failed", "3 passed in 0.1s\nrm: no such file", "passed"),
        ("pytest && grep a b", "succeeded", "1 failed in 0.1s", ""),
        ("true || pytest", "succeeded", "", ""),
        ("pytest || pytest --lf", "succeeded", "1 failed in 1s\n1 passed in 1s", ""),
        ("! pytest", "succeeded", "", ""),
        ("pytest &", "succeeded", "", ""),
        ("tsc && ls &", "succeeded", "", ""),
        ("exit 0; pytest", "succeeded", "", ""),
        ("test -f a || exit; pytest", "succeeded", "", ""),
        ("cd a || exit 1; pytest", "succeeded", "", "passed"),
        ("pytest() { true; }; pytest", "succeeded", "", ""),
        ("if test -f a; then pytest; fi", "succeeded", "", ""),
        ("echo $(pytest)", "succeeded", "", ""),
        ("set -e; ls a; pytest", "failed", "Exit code 2", ""),
        ("set -euo pipefail; tsc | sort", "succeeded", "", "passed"),
        ("(cd a && tsc)", "failed", "Exit code 2", "failed"),
        ("bash -lc 'cd a && npx tsc' | tail", "succeeded", "a.ts(1,2): error TS2322: no", "failed"),
        ("cat > a.py <<E\npytest\nE\ntsc", "succeeded", "", "passed"),
        ("pytest", "failed", "Exit code 127\nbash: pytest: command not found", ""),
        ("pytest", "failed", "Exit code 137", ""),
        ("pytest", "failed", "Exit code 5\n=== no tests ran in 0.01s ===", "skipped"),
        ("golangci-lint run --none", "failed", "Exit code 3\nError: unknown flag: --none", ""),
        ("pytest", "timed_out", "", ""),
        ("pytest", "denied", "", ""),
        ("pytest", "succeeded", "Command running in background with ID: a", ""),
        ("npm test", "failed", 'npm error Missing script: "test"', ""),
        ("docker exec web pytest", "failed", "No such container: web", ""),
        ("uv run pytest", "failed", "1 failed, 2 passed in 0.1s", "failed"),
        ("pytest | tail", "succeeded", "2 passed, 1 error in 0.1s", "failed"),
        ("pytest | tail", "succeeded", "2 passed, 1 xfailed, 3 warnings in 61.0s (0:01:01)", "passed"),
        ("pytest >/dev/null; cat old.log", "succeeded", "3 passed in 0.1s", ""),
        ("pytest | tail -0; cat old.log", "succeeded", "3 passed in 0.1s", ""),
        ("pytest | tail -0; echo 3 passed in 0.1s", "succeeded", "3 passed in 0.1s", ""),
        ("go test ./... | head -2", "succeeded", OK * 2, ""),
        ("go test ./... | head -20", "succeeded", OK * 2, "passed"),
        ("go test ./... | head -2 | tail -1", "succeeded", OK, ""),
        ("go test ./... | grep ok", "succeeded", OK, ""),
        ("go test ./... | grep FAIL", "succeeded", FAIL, "failed"),
        ("go test ./... | cat", "succeeded", "<persisted-output>\nPreview:\n" + OK, ""),
        ("timeout 9 go test ./... | tail", "succeeded", OK, ""),
        ("go test ./a | tail; go test ./b | tail", "succeeded", OK + FAIL, ""),
        ("go test -run None", "succeeded", "ok  \ta\t0.1s [no tests to run]", "skipped"),
        ("go test ./... | tail -1", "succeeded", "ok  \ta\t0.1s [no tests to run]", ""),
        ("make test 2>/dev/null | tail", "succeeded", OK, ""),
        ("npm test | tail", "succeeded", "Tests:       2 passed, 2 total\na.ts(1,2): error TS2322: no", ""),
        ("mise run test && mise run test:ci", "failed", FAIL + "[test:ci] ERROR task failed", "passed failed"),
        ("mise run fmt && mise run lint", "failed", "[fmt] ERROR task failed", ""),
        ("mise run lint | tail", "succeeded", "[lint:go] 0 issues.\n[lint:sh] ERROR task failed", "failed"),
        (
            "npx jest 2>&1 | tail",
            "succeeded",
            "Test Suites: 1 failed, 1 total\nTests:       2 passed, 2 total",
            "failed",
        ),
        ("npx vitest run | tail", "succeeded", " Test Files  1 passed (1)\n      Tests  2 passed (2)", "passed"),
        ("npx mocha | tail", "succeeded", "  2 passing (5ms)\n  1 failing", "failed"),
        ("cargo test 2>&1 | tail", "succeeded", "test result: ok. 2 passed; 0 failed; 0 ignored", "passed"),
        ("bundle exec rspec | tail", "succeeded", "3 examples, 1 failure", "failed"),
        ("mvn test | tail", "succeeded", "[INFO] BUILD SUCCESS", "passed"),
        ("dotnet test | tail", "succeeded", "Failed!  - Failed:     1, Passed:     2", "failed"),
    ],
)
def test_a_verdict_needs_evidence(command, status, output, expected):
    assert [verdict.status for verdict in judge(command, status, output)] == expected.split()


def test_a_verdict_is_named_for_the_runner_without_what_starts_it():
    command = "cd a && CI=1 timeout 60 uv run pytest -k 'a or b' $FILES tests/*.py 2>&1 | tail -5"

    assert judge(command, "succeeded", "1 passed in 1s") == [
        Judged("pytest -k 'a or b' … tests/*.py", "passed", "summary")
    ]


def test_huge_output_can_show_a_failure_at_its_end_but_no_pass():
    noise = "1 a, " * 2_000_000 + "\n"

    assert judge("go test | cat", "succeeded", noise + FAIL) == [Judged("go test", "failed", "summary")]
    assert judge("go test | cat", "succeeded", noise + OK) == []
