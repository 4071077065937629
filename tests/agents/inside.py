"""Runs in a new network namespace: starts the model and then the agent. The order comes on stdin, as JSON."""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager

from tests.agents.model import Model

PORT = 8000
"""The namespace is empty, so any port is free."""
LEDGER_PORT = 8001

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def main():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("an agent may only run where there is no network but loopback")
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    order = json.load(sys.stdin)
    model = Model(PORT, order["scripts"], order["name"])
    threading.Thread(target=model.serve_forever, daemon=True).start()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        _serving(order["server"]),
        subprocess.Popen(order["command"], cwd=order["cwd"], env=order["env"], text=True, **pipes) as agent,
    ):
        answers = [_exchange(agent, message) for message in order["messages"]]
        out = agent.communicate()[0]
    heard = {"calls": list(model.calls.values()), "offered": sorted(model.offered)}
    json.dump({"code": agent.returncode, "out": out, "answers": answers, **heard}, sys.stdout)


@contextmanager
def _serving(command):
    """A ledger server, if the session has one."""
    if not command:
        yield
        return
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline(), "the ledger server did not start"
        yield
        server.terminate()


def _exchange(agent, message):
    """One JSON-RPC request, and its answer."""
    print(json.dumps(message), file=agent.stdin, flush=True)
    return next(answer for answer in map(json.loads, agent.stdout) if answer.get("id") == message["id"])


if __name__ == "__main__":
    main()
