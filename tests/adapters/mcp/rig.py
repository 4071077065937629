"""A real proxy process, and ways to talk to it and to read what it recorded."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import projections
from ledger import Ledger
from ledger._store import Store
from tests.support import ROOT, eventually

HERE = Path(__file__).parent
ALLOW = '[[rule]]\nid = "all"\ndecision = "allow"\ntools = ["*"]\n'
MODERN = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def rule(decision, **conditions):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in conditions.items())
    return f'[[rule]]\nid = "{decision}-{"-".join(conditions)}"\ndecision = "{decision}"\n{lines}'


def request(request_id, method, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def call(request_id, name, arguments=None, **params):
    return request(request_id, "tools/call", name=name, arguments=arguments or {}, **params)


def cancellation(request_id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}


class Rig:
    def __init__(self, folder, db=None):
        self.folder, self.db, self.processes = folder, db or str(folder / "ledger.db"), []
        self.before = "pass"
        """Code for the proxy's process to run first."""
        self.unruly = ["--", sys.executable, "-S", HERE / "unruly_server.py", folder]
        self.sdk = ["--", sys.executable, HERE / "sdk_server.py", folder / "notes"]

    def command(self, policy, *arguments):
        given = ["--db", self.db, "--agent", "clerk", *arguments]
        if policy is not None:
            (self.folder / "policy.toml").write_text(policy)
            given = ["--policy", self.folder / "policy.toml", *given]
        return [sys.executable, "-c", f"{self.before}; from ledger._cli import main; main()", "mcp", *map(str, given)]

    def stdio(self, policy, *arguments):
        """For the official client, which passes on little of the environment."""
        from mcp import StdioServerParameters  # It cannot be installed beside our lower bounds.

        program, *rest = self.command(policy, *arguments)
        return StdioServerParameters(command=program, args=rest, cwd=ROOT, env={"LEDGER_HOME": str(self.folder)})

    def start(self, policy, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
        self.processes.append(Raw(self.command(policy, *arguments), cwd=ROOT, **pipes))
        return self.processes[-1]

    def listen(self, policy, *arguments):
        with (self.folder / "stderr").open("w") as errors:
            proxy = self.start(policy, "--listen", "0", *arguments, stderr=errors)
        return proxy, eventually(lambda: re.search(r"listening on (\S+)", "\n".join(self.lines("stderr"))))[1]

    def unruly_over_http(self):
        self.processes.append(server := subprocess.Popen([*self.unruly[1:], "http"], stdout=subprocess.PIPE))
        return ["--url", f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"]

    def close(self):
        for process in self.processes:
            with process:
                process.kill()

    def lines(self, name):
        path = self.folder / name
        return path.read_text().split("\n")[:-1] if path.exists() else []

    def heard_calls(self):
        return [line for line in self.lines("heard") if "tools/call" in line.lower()]

    def events(self, kind):
        with closing(Store(self.db, "read")) as store:
            return [event for event in store.read(content=True) if event.type == kind]

    def receipts(self):
        with closing(Store(self.db, "read")) as store:
            return [projections.receipt(store, started.run_id) for started in self.events("run.started")]

    def rows(self, *fields):
        rows = [row for receipt in self.receipts() for row in receipt.tools]
        return [tuple(getattr(row, field) for field in fields) for row in rows]

    def asked(self, number=1):
        return eventually(lambda: self.events("tool.escalated")[number - 1 :])[0].action_id

    def answer(self, verb, number=1):
        with Ledger(self.db, seal=False) as ledger:
            getattr(ledger, verb)(self.asked(number), by="reviewer")


class Raw(subprocess.Popen):
    """A client that sends exactly what it is told to."""

    def send(self, message):
        self.stdin.write((message if isinstance(message, str) else json.dumps(message)).encode() + b"\n")
        self.stdin.flush()

    def read(self):
        return json.loads(self.stdout.readline())

    def ask(self, message):
        self.send(message)
        return self.read()

    def ready(self):
        assert self.ask(request("ready", "ping")) == {"jsonrpc": "2.0", "id": "ready", "result": {}}
        return self

    def finish(self):
        """The exit code, and whatever was still to be read."""
        rest = self.communicate(timeout=120)[0]
        return self.returncode, [json.loads(line) for line in rest.splitlines()]


def text(reply):
    return reply["result"]["content"][0]["text"]
