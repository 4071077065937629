"""What one hook call costs, against a Python process that only imports what the ledger is built on.

    python scripts/benchmarks/hook.py [ROUNDS]
    python scripts/benchmarks/hook.py --instructions    # needs valgrind; the same however busy the machine is

Then what a hook costs that was installed against a server, from the start of its shell to its exit, against a Python
that only imports `BaseModel`. The server's own time shows in the wall time, and not in the processor time.

The processes take turns, so that a busy machine slows them alike. All have compiled bytecode, as after an install.
"""

import json
import os
import re
import resource
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support.certificates import certify
from tests.support.serving import InProcess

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
SERVED_BUDGET = 1 / 3
SERVED_BASELINE = [sys.executable, "-c", "from pydantic import BaseModel"]
SERVED_POLICY = f'{POLICIES["commands"]}[[rule]]\nid = "edits"\ndecision = "allow"\ntools = ["Write"]\nunder = ["."]\n'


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


def served_payloads(folder, number):
    """By vendor and name, in an order in which they could come."""
    before, after = (json.loads(payload(folder, "s", event, number)) for event in ("PreToolUse", "PostToolUse"))
    write = {"tool_name": "Write", "tool_input": {"file_path": "a.txt"}, "tool_use_id": f"write-{number}"}
    item = {"type": "CommandExecution", "id": before["tool_use_id"], "command": ["git", "status"], "exit_code": 0}
    record = {"type": "event_msg", "payload": {"type": "item_completed", "item": {**item, "status": "completed"}}}
    with (rollout := folder / "rollout.jsonl").open("a") as file:
        print(json.dumps({"filler": "a" * 50_000}), json.dumps(record), sep="\n", file=file)
    return [
        ("claude-code", "before", before),
        ("claude-code", "after", after),
        ("claude-code", "before, under", before | write),
        ("codex", None, before),
        ("codex", "after, Codex", after | {"tool_response": "nothing to commit", "transcript_path": str(rollout)}),
    ]


def measure_served(folder, rounds):
    os.environ["LEDGER_HOME"] = str(folder / "home")
    (policy := folder / "served.toml").write_text(SERVED_POLICY)
    ca, certificate, key = certify(folder / "tls")
    # Among the system's authorities, as a public one would be.
    system = ssl.get_default_verify_paths().cafile
    ca.write_text(ca.read_text() + (Path(system).read_text() if system else ""))
    environment = {**os.environ, "SSL_CERT_FILE": str(ca), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with ExitStack() as stack:
        settings = {}
        for scheme, flags in (("http", []), ("https", ["--tls-cert", certificate, "--tls-key", key])):
            served = InProcess(str(folder / f"{scheme}.db"), policy, *flags, stderr=subprocess.DEVNULL)
            url, token = stack.enter_context(served).url.replace("127.0.0.1", "localhost"), served.token("coder")
            for vendor in ("claude-code", "codex"):
                path = folder / f"{scheme}-{vendor}.json"
                install = [sys.executable, "-m", "ledger", "hook", "install", vendor, "--settings", path, "--db", url]
                subprocess.run(install, env={**environment, "LEDGER_TOKEN": token}, check=True, capture_output=True)
                settings[scheme, vendor] = json.loads(path.read_text())["hooks"]
        costs = {}
        for number in range(rounds + 1):
            costs.setdefault("imports only", []).append(cost(SERVED_BASELINE, b"", environment))
            for (vendor, name, given), scheme in product(served_payloads(folder, number), ("http", "https")):
                command = settings[scheme, vendor][given["hook_event_name"]][0]["hooks"][0]["command"]
                taken = cost(["sh", "-c", command], json.dumps(given).encode(), environment)
                if name:
                    costs.setdefault(f"{scheme}, {name}", []).append(taken)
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


def report_times(measured, rounds):
    costs = {name: list(zip(*found, strict=True)) for name, found in measured.items()}
    base_cpu, base_wall = costs["imports only"]
    print(f"{f'median of {rounds}':22}   CPU ms  ratio  best  wall ms  ratio  best")
    for name, (cpu, wall) in costs.items():
        print(f"{name:22}{summary(cpu, base_cpu)}{summary(wall, base_wall)}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1:] == ["--instructions"]:
            report_instructions(Path(folder))
        else:
            rounds = int(sys.argv[1]) if sys.argv[1:] else 20
            report_times(measure(Path(folder), rounds, cost), rounds)
            report_times(measure_served(Path(folder), rounds), rounds)
    print(f"The budget with globs is {BUDGET}, and against a server {SERVED_BUDGET:.2f}.")


if __name__ == "__main__":
    main()
