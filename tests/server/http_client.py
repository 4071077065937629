"""A plain HTTP client, as an agent in another language would be."""

import json
import re
import uuid
from contextlib import contextmanager

import httpx
import pytest

from ledger import Ledger
from projections import verify
from tests.support.serving import InThread

_OURS = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
POLICY = """
[[rule]]
id = "everyday"
decision = "allow"
tools = ["refund", "note", "Bash", "Read"]

[[rule]]
id = "large-refunds"
decision = "ask"
tools = ["refund"]
when = "input.cents > 10000"

[[rule]]
id = "own-folder"
decision = "allow"
tools = ["write_file", "pinned"]
under = ["/srv/share"]
"""


@contextmanager
def shared_server(tmp_path_factory):
    """For a whole module, so it needs a home of its own."""
    from ledger import Rules
    from ledger._tools.tool_map import ToolMap

    folder = tmp_path_factory.mktemp("server")
    (folder / "policy.toml").write_text(POLICY)
    tools = ToolMap.of({"pinned": {"action_class": "delete", "target": "path"}})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        patch.setenv("LEDGER_HOME", str(folder / "home"))
        with InThread(str(folder / "ledger.db"), Rules.load(folder / "policy.toml"), tools) as server:
            server.service.ledger.seal()
            server.store = server.service.store
            server.verified = lambda: _verified(server, folder / "home")
            yield server


def _verified(server, home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEDGER_HOME", str(home))
        with Ledger(server.location) as ledger:
            ledger.seal()
        return verify(server.location)


def story(store, agent=None):
    """What the runs say, with each id as its order of appearance, and without what tells of the import itself."""
    runs = {one.run_id for one in store.read(topics=["run.started"]) if agent in (None, one.agent.partition("/")[0])}
    told, numbers = [], {}
    for event in (one for one in store.read(content=True) if one.run_id in runs):
        fields = event.model_dump(
            exclude={"timestamp", "position", "content_digest", "source_key", "authenticated"}, exclude_none=True
        )
        fields["content"] = event.content
        if agent and "agent" in fields:
            fields["agent"] = fields["agent"].removeprefix(f"{agent}/")
        told.append(_OURS.sub(lambda found: f"#{numbers.setdefault(found[0], len(numbers))}", json.dumps(fields)))
    return [json.loads(one) for one in told]


def new_id():
    return str(uuid.uuid4())


class Client(httpx.Client):
    def __init__(self, server, name, role="agent"):
        headers = {"Authorization": f"Bearer {server.token(name, role)}"}
        super().__init__(base_url=f"{server.url}v1/", headers=headers, timeout=60, trust_env=False)

    def ask(self, method, path, body=None, request_id=None, status=200):
        response = self.request(method, path, json=body, headers={"Ledger-Request": request_id} if request_id else {})
        assert response.status_code == status, response.text
        return response.json()

    def start(self, **body):
        return self.ask("PUT", f"runs/{new_id()}", body)["run_id"]

    def begin(self, run, body, call=None, **how):
        return self.ask("PUT", f"runs/{run}/calls/{call or new_id()}", body, **how)

    def do(self, verb, call, body=None, **how):
        return self.ask("POST", f"calls/{call['call_id']}/{verb}", body, **how)

    def report(self, call, status="succeeded", **more):
        return self.do("outcome", call, {"attempt_id": call["attempt_id"], "status": status, **more})

    def read(self, call, query="", **how):
        return self.ask("GET", f"calls/{call['call_id']}{query}", **how)
