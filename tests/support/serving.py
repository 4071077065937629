"""A real ledger server: in a process of its own, or on a thread of this one with any policy."""

import asyncio
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

from ledger import Ledger
from ledger._gate.tokens import digest_of, new_token
from ledger._runtime import run_sync
from tests.support import ROOT

_ISSUING = threading.Lock()
_TOKENS = {}
"""By location, since several servers may stand before one store."""


def issue(location, name, role="agent", expires_at=None):
    with Ledger(location, seal=False) as ledger:
        run_sync(ledger._gate.tokens.issue(name, role, digest_of(token := new_token()), expires_at, None))
    return token


class _Served:
    def __init__(self, location):
        self.location, self._tokens, self._stack = location, _TOKENS.setdefault(location, {}), ExitStack()

    def token(self, name, role="agent"):
        with _ISSUING:
            if name not in self._tokens:
                self._tokens[name] = issue(self.location, name, role)
        return self._tokens[name]

    def ledger(self, name, role="agent", **options):
        return self._stack.enter_context(Ledger(self.url, token=self.token(name, role), **options))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()


class _Unfrozen(asyncio.SelectorEventLoop):
    """A test may freeze the clock. The server's timers must go on, or it would never stop."""

    def time(self):
        return time.clock_gettime(time.CLOCK_MONOTONIC)


def _run(server, listener):
    with asyncio.Runner(loop_factory=_Unfrozen) as runner:
        runner.run(server.serve([listener]))


class InThread(_Served):
    def __init__(self, location, policy, tools=None):
        from ledger._server import team
        from ledger._server.server import listen
        from ledger._server.service import Service

        super().__init__(location)
        address, keep = team.Address(), self._stack.enter_context
        self.service, listener = Service(keep(Ledger(location)), policy, tools), keep(listen(0))
        self.url, server = address.url(listener), keep(team.prepared(self.service, address))
        thread = threading.Thread(target=_run, args=[server, listener], daemon=True)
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


class ThroughServer(Ledger):
    """Stands in for an embedded ledger, so that a test of one also tests the remote gate.

    Each call goes out through a real client, with the token of the agent or the person that it is made for.
    """

    def __init__(self, location, policy, **options):
        self._server, self._options, self._clients = InThread(location, policy), options, {}
        vars(self).update(vars(self._client("clerk")))
        self._remote = None  # So projections read the store itself, as an operator would.
        # An answer inside a framework would be refused, so the person gives it with a token of their own.
        self._gate.approve = lambda action_id, by, *more: self._person(by)._gate.approve(action_id, by, *more)

    @property
    def _local(self):
        return self._server.service.ledger._local

    def _client(self, name, role="agent"):
        if name not in self._clients:
            self._clients[name] = self._server.ledger(name, role, **self._options)
        return self._clients[name]

    def _owner(self, owned):
        found = self._store.stream(getattr(owned, "action_id", None) or getattr(owned, "id", owned))
        return self._client(self._store.run(found[0].run_id).started.agent.partition("/")[0] if found else "clerk")

    def _person(self, by):
        return self._client(re.sub(r"\W", "-", str(by or "operator")), "admin")

    def run(self, *, agent, parent=None, **more):
        client = self._client(agent) if parent is None else self._owner(parent)
        return client.run(agent=agent, parent=parent, **more)

    def __getattribute__(self, name):
        if name in ("attach", "resume", "aresume", "reconcile", "compensate", "acompensate"):
            return lambda owned, **more: getattr(self._owner(owned), name)(owned, **more)
        if name in ("approve", "reject", "resolve", "cancel", "evaluate", "erase", "hold", "lift_hold", "seal"):
            return lambda *given, by=None, **more: getattr(self._person(by), name)(*given, **more)
        return super().__getattribute__(name)

    def close(self):
        for client in self._clients.values():
            client.close()

    def stop(self):
        self._server.__exit__()
