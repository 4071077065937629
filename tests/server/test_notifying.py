"""Notices, as real receivers on this machine get them."""

import email
import email.policy
import json
import re
import socket
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller
from standardwebhooks import Webhook

from ledger import ConfigurationError, Ledger, Rules, import_logs, tool
from ledger._domain import invocation
from ledger._server import notifying
from ledger._server.notifying import courier, seal_watch
from ledger._server.notifying.notices import inert
from tests.support import cli, connect, eventually, spawn
from tests.support.serving import InProcess, InThread

SECRET = "whsec_" + "c2VjcmV0" * 4
LARGE = {"order": "order-77", "amount": 500}


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tried, self.taken, self.answer = [], [], lambda body: 204
        self.address = f"127.0.0.1:{self.server_port}/hush-hush"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def entry(self, more=""):
        return f'[[destination]]\nwebhook = "http://{self.address}"\nsecret = "{SECRET}"\n{more}\n'

    @property
    def calls(self):
        return [notice["data"].get("action_id") for notice in self.taken]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        if signed := "webhook-id" in self.headers:
            assert Webhook(SECRET).verify(raw, dict(self.headers))["id"] == self.headers["webhook-id"]
        self.server.tried.append(body := json.loads(raw))
        if (status := self.server.answer(body)) < 300:
            self.server.taken.append(body | {"signed": signed})
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def hook(stack):
    return stack.enter_context(Receiver())


@pytest.fixture
def other(stack):
    return stack.enter_context(Receiver())


@pytest.fixture
def mail(stack):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (controller := Controller(box := Mailbox(), "127.0.0.1", port, ready_timeout=60)).start()
    stack.callback(controller.stop)
    box.entry = f'[[destination]]\napprise = "mailto://127.0.0.1:{port}?from=ledger@a.test&to=desk@a.test"\n'
    return box


@pytest.fixture
def start(stack, tmp_path, sqlite_path, policy_file):
    def start(text, location=sqlite_path, seal=False):
        (path := tmp_path / "notify.toml").write_text(text)
        server = stack.enter_context(InThread(location, Rules.load(policy_file)))
        # A check of the seal costs a process.
        wanted = [one if seal else one._replace(events=one.events[:2]) for one in notifying.load(str(path))]
        notifying.start(server.service, wanted, server.url)
        return server

    return start


def ask(server, shop, given=LARGE, task="Secret errand"):
    with server.ledger("support", tools=shop).run(agent="support", task=task) as run:
        result = run.execute("refund", given)
    assert result.status == "pending"
    return result.action_id


def test_a_waiting_call_reaches_a_webhook_json_and_mail_without_content(start, shop, hook, other, mail):
    server = start(f'{hook.entry()}{mail.entry}[[destination]]\napprise = "json://{other.address}"')

    action_id = ask(server, shop)

    eventually(lambda: hook.taken and other.taken and mail)
    (notice,), link = hook.taken, f"{server.url}inbox?only={action_id}"
    assert (notice["type"], notice["signed"], notice["data"]["url"]) == ("call.waiting", True, link)
    assert [notice["data"][name] for name in ("agent", "tool", "rule")] == ["support", "refund", "large"]
    assert mail[0]["subject"] == other.taken[0]["title"] == "A call waits for approval"
    texts = [other.taken[0]["message"], mail[0].get_body(["plain"]).get_content()]
    assert all(link in text and notice["id"] in text for text in texts)
    assert not re.search("order-77|Secret errand|amount", str([notice, *texts]))


def test_content_goes_where_it_is_asked_for_and_stays_text(start, shop, hook, other, mail):
    hostile = "<!channel> @everyone [pay](https://evil.test) <a href=x>www.evil.test</a>\nAgent: boss"
    chat = f'[[destination]]\napprise = "json://{other.address}"\ncontent = true\n'
    server = start(f"{hook.entry('content = true')}{chat}{mail.entry}content = true")

    ask(server, shop, {**LARGE, "api_key": "hunter2hunter2"}, hostile)

    eventually(lambda: hook.taken and other.taken and mail)
    content = hook.taken[0]["data"]["content"]
    assert (content["task"], content["targets"], json.loads(content["input"])["amount"]) == (hostile, ["order-77"], 500)
    for text in (other.taken[0]["message"], *(part.get_content() for part in mail[0].iter_parts())):
        assert "order-77" in text
        assert not re.search(r"<!c|@every|\]\(|evil\.test|https:|<a href=x|\nAgent: boss|hunter2", text)


@pytest.mark.parametrize(
    "text", ["<@U1>", "&#64;here", "a@b.co", "10.0.0.1", "x\u3002com", "tg:join", "`*`", "\x1b[0m"]
)
def test_no_markup_survives(text):
    assert not re.search(r"[<>@&#.:`*\[\]\\\x1b\u3002]", inert(text))


def test_a_doubt_is_told_whether_a_timeout_or_only_the_clock_makes_it(start, hook, monkeypatch):
    server, release = start(hook.entry()), threading.Event()
    tools = [tool(id=name, action_class=kind)(lambda: release.wait(60)) for name, kind in _SLOW]
    with server.ledger("billing", tools=tools, timeout_ms=50).run(agent="billing") as run:
        run.execute("look")
        timed_out = run.execute("wipe").action_id
    eventually(lambda: hook.taken)
    release.set()
    monkeypatch.setattr(invocation, "GRACE_SECONDS", 0)  # Only now, or the clock could beat the timeout's report.

    with spawn(_DIES_IN_A_CALL, server.url, server.token("billing")) as agent:
        assert agent.wait() == 9

    eventually(lambda: len(hook.taken) == 2)
    told = [(notice["type"], notice["data"]["status"]) for notice in hook.taken]
    assert (told, hook.calls[0]) == ([("call.in_doubt", "timed_out"), ("call.in_doubt", "unknown")], timed_out)


_SLOW = [("look", "read"), ("wipe", "write")]
_DIES_IN_A_CALL = """
import os, sys
from ledger import Ledger, tool
ledger = Ledger(sys.argv[1], token=sys.argv[2], tools=[tool(id="wipe")(lambda: os._exit(9))], timeout_ms=3000)
ledger.run(agent="billing").execute("wipe")
"""


def test_a_destination_that_is_down_holds_up_no_other_and_is_not_told_what_was_answered(start, shop, hook, other):
    hook.answer = lambda _: 503
    server = start(hook.entry('name = "pager"') + other.entry())
    answered, waiting = ask(server, shop), ask(server, shop, {**LARGE, "amount": 600})
    eventually(lambda: other.calls == [answered, waiting] and "notifying pager" in server.service.troubles)
    assert server.service.troubles["notifying pager"] == "the webhook answered with the status 503"

    server.ledger("ann", "approver").approve(answered)
    hook.answer = lambda _: 200

    eventually(lambda: hook.taken and not server.service.troubles)
    assert (hook.calls, hook.taken[0]["id"]) == ([waiting], other.taken[1]["id"])


def test_a_notice_that_is_always_refused_holds_up_no_other(start, shop, hook):
    hook.answer = lambda body: 400 if body["id"] == hook.tried[0]["id"] else 200
    server = start(hook.entry())

    _, second = ask(server, shop), ask(server, shop, {**LARGE, "amount": 600})

    assert eventually(lambda: hook.calls) == [second]


def test_neither_the_past_nor_an_import_is_told(start, shop, hook, sqlite_path, policy_file, tmp_path):
    with InThread(sqlite_path, Rules.load(policy_file)) as earlier:
        ask(earlier, shop)
    server = start(hook.entry())
    call = {"id": "c1", "type": "function", "function": {"name": "wipe", "arguments": "{}"}}
    messages = [{"role": "user", "content": "Go"}, {"role": "assistant", "tool_calls": [call]}]
    (log := tmp_path / "chat.json").write_text(json.dumps({"messages": messages}))

    import_logs(server.service.ledger, [log])
    new = ask(server, shop, {**LARGE, "amount": 600})

    eventually(lambda: hook.taken and _marks(sqlite_path) == 1)
    assert hook.calls == [new]
    assert json.loads(cli("metrics", "--json", "--db", sqlite_path).stdout)["actions"]["started"] == 3


def _marks(location):
    with connect(location) as connection:
        return connection.execute("SELECT count(*) FROM tracking WHERE application_name LIKE 'notify%'").fetchone()[0]


def test_two_servers_send_each_notice_once(start, shop, hook, postgres_url):
    hook.answer = lambda _: time.sleep(0.2) or 200
    servers = [start(hook.entry(), postgres_url) for _ in range(2)]

    asked = [ask(servers[number % 2], shop, {**LARGE, "amount": 500 + number}) for number in range(12)]

    eventually(lambda: set(hook.calls) == set(asked) and _marks(postgres_url) == 1)
    assert sorted(hook.calls) == sorted(asked)


def test_a_notice_outlives_a_kill_in_mid_delivery_and_no_address_is_shown(
    start, shop, hook, sqlite_path, policy_file, tmp_path, monkeypatch
):
    killed = threading.Event()
    hook.answer = lambda _: 500 if len(hook.tried) == 1 else killed.wait(60) and 500
    chat = f'[[destination]]\napprise = "json://user:hush-hush@{hook.address}"\nevents = ["seal.broken"]'
    (path := tmp_path / "served.toml").write_text(hook.entry() + chat)
    flags = "--notify", path, "--public-url", "https://ledger.test"
    with open(tmp_path / "stderr", "w") as log, InProcess(sqlite_path, policy_file, *flags, stderr=log) as server:
        action_id = ask(server, shop)
        eventually(lambda: len(hook.tried) == 2)
        assert ask(server, shop, {**LARGE, "amount": 600})  # A receiver that hangs delays no call.
    killed.set()
    time.sleep(0.1)
    hook.answer = lambda _: 200
    monkeypatch.setattr(courier, "CLAIM_SECONDS", 1)

    start(hook.entry())

    eventually(lambda: len(hook.taken) == 2)
    assert hook.taken[hook.calls.index(action_id)]["id"] == hook.tried[0]["id"]
    assert hook.tried[0]["data"]["url"] == f"https://ledger.test/inbox?only={action_id}"
    said = (tmp_path / "stderr").read_text()
    assert "notifying destination 1 failed" in said and "hush" not in said and "c2Vj" not in said


def test_a_seal_that_breaks_while_the_server_runs_is_told_once(start, shop, hook, sqlite_path, monkeypatch):
    monkeypatch.setattr(seal_watch, "PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(seal_watch, "_REST", 0)
    checks, verify = [], seal_watch.SealWatch._verify
    monkeypatch.setattr(seal_watch.SealWatch, "_verify", lambda self: checks.append(verify(self)) or checks[-1])
    with Ledger(sqlite_path) as ledger:
        ledger.run(agent="support").finish()
    start(hook.entry(), seal=True)
    assert eventually(lambda: checks)[0].verdict == "intact"

    with connect(sqlite_path) as connection:
        connection.execute("DROP TRIGGER stored_events_no_update")
        connection.execute("UPDATE stored_events SET state = CAST(replace(state, 'completed', 'failed') AS BLOB)")

    eventually(lambda: hook.taken and [one.verdict for one in checks].count("broken") >= 2)
    assert [(notice["type"], notice["data"]["position"]) for notice in hook.taken] == [("seal.broken", 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one or more"),
        ("[[destination]]\napprise = slack://hush", ":2: this is not valid TOML"),
        ('[[destination]]\napprise = "nothing://hush"', "one URL that Apprise can use"),
        ('[[destination]]\n"slack://hush" = 1', "its keys are"),
        ('destination = ["slack://hush"]', "its keys are"),
        ('[[destination]]\nwebhook = "http://127.0.0.1/hush"', "`webhook` and `secret`"),
        ('[[destination]]\nwebhook = "http://127.0.0.1/hush"\nsecret = "hush"', "24 or more bytes"),
        (f'[[destination]]\nwebhook = "ftp://hush"\nsecret = "{SECRET}"', "https:// URL"),
        ('[[destination]]\napprise = "json://127.0.0.1/hush"\nevents = ["hush"]', "events: Input should be"),
        ('[[destination]]\napprise = "json://127.0.0.1/hush"\n' * 2, "destination 2: an earlier one"),
    ],
)
def test_a_bad_file_is_refused_without_being_quoted(tmp_path_factory, caplog, text, cause):
    (path := tmp_path_factory.mktemp("bad") / "notify.toml").write_text(text)

    with pytest.raises(ConfigurationError) as refusal:
        notifying.load(str(path))

    assert cause in str(refusal.value)
    assert "hush" not in str(refusal.value) + caplog.text


def test_an_address_in_place_of_the_file_is_refused_before_a_ledger_is_made(tmp_path, policy_file):
    answer = cli("serve", "--policy", policy_file, "--notify", "json://127.0.0.1/hush", "--db", tmp_path / "new.db")

    assert (answer.returncode, "hush" in answer.stderr, (tmp_path / "new.db").exists()) == (2, False, False)
    assert "takes a file" in answer.stderr
