"""What one hook call costs, against a Python process that only imports what the ledger is built on.

    python scripts/benchmarks/hook.py [ROUNDS]
    python scripts/benchmarks/hook.py --instructions    # needs valgrind; the same however busy the machine is

The processes take turns, so that a busy machine slows them alike. All have compiled bytecode, as after an install.
"""

import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUDGET = 1.5
BASELINE = [sys.executable, "-c", "from pydantic import BaseModel; import orjson, eventsourcing.sqlite"]
# As the installed command, but with the patience that a run under valgrind needs.
HOOK = "from ledger.adapters._hooks import entry; entry.PATIENCE_SECONDS = 600; from ledger._cli import main; main()"
RULE = '[[rule]]\nid = "allowed"\ndecision = "allow"\ntools = ["Read", "Bas*"]\n'
POLICIES = {
    "globs": RULE,
    "when": f'{RULE}when = "input.timeout <= 60000"\n',
    "commands": f'{RULE}commands = ["git status", "git commit *"]\n',
}
CASES = [*((name, "PreToolUse") for name in POLICIES), ("globs", "PostToolUse")]


def payload(folder, session, event, number):
    fields = {"hook_event_name": event, "session_id": session, "cwd": str(folder), "tool_use_id": f"call-{number}"}
    fields |= {"tool_name": "Bash", "tool_input": {"command": "git status", "timeout": 5000}}
    if event == "PostToolUse":
        fields["tool_response"] = {"stdout": "nothing to commit", "stderr": "", "interrupted": False}
    return json.dumps(fields).encode()


def cost(command, given, environment):
    """Milliseconds of processor time and of wall time."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, input=given, env=environment, capture_output=True)
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode or done.stdout or done.stderr:
        sys.exit(f"the call was not allowed, so there is nothing to time: {(done.stdout + done.stderr).decode()}")
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime), 1000 * wall


def instructions(command, given, environment):
    """Millions, as valgrind counts them."""
    with tempfile.NamedTemporaryFile("r") as log:
        counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
        cost([*counter, f"--log-file={log.name}", *command], given, environment)
        return int(re.search(r"refs: +([\d,]+)", log.read())[1].replace(",", "")) / 1e6


def measure(folder, rounds, meter):
    environment = {**os.environ, "LEDGER_HOME": str(folder / "home"), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    for name, text in POLICIES.items():
        (folder / f"{name}.toml").write_text(text)
    hook = [sys.executable, "-c", HOOK, "hook", "claude-code", "--db", str(folder / "ledger.db")]
    costs = {}
    for number in range(rounds + 1):
        take = meter if number else cost
        costs.setdefault("imports only", []).append(take(BASELINE, b"", environment))
        for name, event in CASES:
            command, given = [*hook, "--policy", str(folder / f"{name}.toml")], payload(folder, name, event, number)
            costs.setdefault(f"{event}, {name}", []).append(take(command, given, environment))
    # The first round compiles the bytecode and makes the store.
    return {name: found[1:] for name, found in costs.items()}


def summary(times, baseline):
    """The median time, the median of each round's own ratio, and the ratio of the best times."""
    ratio = statistics.median(ours / theirs for ours, theirs in zip(times, baseline, strict=True))
    return f"{statistics.median(times):9.0f}{ratio:7.2f}{min(times) / min(baseline):6.2f}"


def report_instructions(folder):
    counts = measure(folder, 1, instructions)
    print(f"{'':22} millions  ratio")
    for name, (count,) in counts.items():
        print(f"{name:22}{count:9.0f}{count / counts['imports only'][0]:7.2f}")


def report_times(folder, rounds):
    costs = {name: list(zip(*found, strict=True)) for name, found in measure(folder, rounds, cost).items()}
    base_cpu, base_wall = costs["imports only"]
    print(f"{f'median of {rounds}':22}   CPU ms  ratio  best  wall ms  ratio  best")
    for name, (cpu, wall) in costs.items():
        print(f"{name:22}{summary(cpu, base_cpu)}{summary(wall, base_wall)}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1:] == ["--instructions"]:
            report_instructions(Path(folder))
        else:
            report_times(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 20)
    print(f"The budget with globs is {BUDGET}.")


if __name__ == "__main__":
    main()
