"""A real ledger server: in a process of its own, or on a thread of this one with any policy."""

import subprocess
import sys
import threading
from contextlib import ExitStack

from ledger import Ledger
from ledger._gate.tokens import digest_of, new_token
from ledger._runtime import run_sync
from tests.support import ROOT


def issue(location, name, role="agent", expires_at=None):
    with Ledger(location, seal=False) as ledger:
        run_sync(ledger._gate.tokens.issue(name, role, digest_of(token := new_token()), expires_at, None))
    return token


class _Served:
    def __init__(self, location):
        self.location, self._tokens, self._stack = location, {}, ExitStack()

    def token(self, name, role="agent"):
        if name not in self._tokens:
            self._tokens[name] = issue(self.location, name, role)
        return self._tokens[name]

    def ledger(self, name, role="agent", **options):
        return self._stack.enter_context(Ledger(self.url, token=self.token(name, role), **options))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()


class InThread(_Served):
    def __init__(self, location, policy, tools=None):
        from ledger._server import team
        from ledger._server.server import listen
        from ledger._server.service import Service

        super().__init__(location)
        address, keep = team.Address(), self._stack.enter_context
        self.service, listener = Service(keep(Ledger(location)), policy, tools), keep(listen(0))
        self.url, server = address.url(listener), keep(team.prepared(self.service, address))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        self._stack.callback(thread.join, 10)
        self._stack.callback(setattr, server, "should_exit", True)


class InProcess(_Served):
    """`ledger serve --policy`. After `kill`, `start` brings it back on the same port."""

    def __init__(self, location, policy_path, *flags, stderr=None):
        super().__init__(location)
        self._flags, self._port, self._stderr = ["--policy", policy_path, "--db", location, *flags], 0, stderr
        self._stack.callback(self.kill)
        self.start()

    def start(self):
        command = [sys.executable, "-m", "ledger", "serve", "--port", self._port, *self._flags]
        self.process = subprocess.Popen(
            list(map(str, command)), cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=self._stderr
        )
        self.url = self.process.stdout.readline().strip()
        assert self.url, "the server did not start"
        self._port = self.url.rstrip("/").rpartition(":")[2]

    def kill(self):
        with self.process:
            self.process.kill()
