"""The manual's TypeScript, checked by the compiler and run by Node, through a relay that loses answers."""

import fcntl
import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from ledger._domain.action import fold_actions
from tests.server.http_client import Client, shared_server
from tests.support import ROOT, eventually, missing

PACKAGES = ("typescript@5.9.3", "@types/node@20.19.0")
FAILING = """
import { govern, send } from "./govern.js";
const run = crypto.randomUUID();
await send("PUT", `runs/${run}`);
const broken = () => { throw new Error("the bank is shut"); };
for (const name of ["note", "drop_tables"]) {
  const { status, effect } = await govern(run, name, broken)({});
  console.log(status, effect);
}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with shared_server(tmp_path_factory) as server:
        yield server


@pytest.fixture(scope="module")
def npm_home():
    """Installed by the first test to need it, while the user's npm settings are still in reach."""
    if not (shutil.which("npm") and shutil.which("node")):
        missing("npm")
    home = Path(__file__).parent / "node_modules" / PACKAGES[0]
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "installed").exists():
            flags = ["--no-package-lock", "--no-save", "--no-audit", "--no-fund", "--ignore-scripts"]
            subprocess.run(["npm", "install", "--prefix", home, *flags, *PACKAGES], check=True)
            (home / "installed").touch()
    return home / "node_modules"


@pytest.fixture(scope="module")
def compiled(npm_home, tmp_path_factory):
    folder, page = tmp_path_factory.mktemp("typescript"), (ROOT / "docs/guides/http.md").read_text()
    sources = dict(re.findall(r"^```ts file=(\S+)\n(.*?)^```", page, re.S | re.M)) | {"failing.ts": FAILING}
    for name, text in (sources | {"package.json": '{"type": "module"}'}).items():
        (folder / name).write_text(text)
    flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "--lib", "es2022"]
    flags += ["--types", "node", "--typeRoots", npm_home / "@types"]
    done = subprocess.run([npm_home / ".bin/tsc", *flags, *sources], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return folder


@pytest.fixture
def lossy(server):
    """The first answer to each write is lost, after the server has acted on it."""
    lost = set()

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            url, headers = server.url + self.path[1:], dict(self.headers)
            answer = httpx.request(self.command, url, content=body, headers=headers, timeout=30, trust_env=False)
            if self.command != "GET" and self.headers["ledger-request"] not in lost:
                lost.add(self.headers["ledger-request"])
                return
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

        do_PUT = do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_port}/", lost
        relay.shutdown()


def node(compiled, script, url, token):
    settings = os.environ | {"LEDGER_URL": url, "LEDGER_TOKEN": token}
    return subprocess.Popen(["node", compiled / script], env=settings, stdout=subprocess.PIPE, text=True)


def test_the_manuals_refund_waits_for_approval_and_is_paid_once(compiled, server, lossy):
    (url, lost), token = lossy, server.token("support")

    with node(compiled, "agent.js", url, token) as first, Client(server, "approver", "approver") as person:
        eventually(lambda: server.service.waiting.held.total() or first.poll() is not None)
        (waiting,) = person.ask("GET", "inbox")["approvals"]
        person.do("approve", {"call_id": waiting["action_id"]})
        said = first.stdout.read()
    with node(compiled, "agent.js", url, token) as second:
        said_again = second.stdout.read()

    assert (first.returncode, second.returncode, len(lost)) == (0, 0, 8)
    assert said == 'paid 90000 back\nsucceeded {"refunded":"1042"}\n'
    assert said_again == 'succeeded {"refunded":"1042"}\n'
    actions = fold_actions(server.store.read()).values()
    assert [one.effect for one in actions if one.started.tool_id == "refund" and one.ran] == ["applied"]


def test_a_tool_that_throws_is_in_doubt_and_a_denied_one_does_not_run(compiled, server):
    with node(compiled, "failing.js", server.url, server.token("support")) as process:
        assert process.stdout.read() == "failed unknown\ndenied none\n"

    (failed,) = (one for one in fold_actions(server.store.read(content=True)).values() if one.started.tool_id == "note")
    assert failed.failure("9999").message == "Error: the bank is shut"
