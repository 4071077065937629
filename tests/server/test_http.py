"""The HTTP API, as a client with no library of ours uses it."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from ledger import _clock as clock
from ledger._domain.times import shifted
from ledger._server import v1
from ledger._server.v1 import calls
from tests.server.http_client import Client, new_id, shared_server
from tests.support import eventually, stored_bytes

SMALL, LARGE = ({"tool": "refund", "input": {"order": "7", "cents": cents}} for cents in (500, 90000))
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with shared_server(tmp_path_factory) as server:
        yield server
        assert server.verified()


@pytest.fixture(scope="module")
def agent(server):
    with Client(server, "support") as client:
        yield client


@pytest.fixture(scope="module")
def person(server):
    with Client(server, "approver", "approver") as client:
        yield client


@pytest.fixture
def run(agent):
    return agent.start(task="Refund")


@pytest.fixture
def later(monkeypatch):
    now = clock.now
    return lambda seconds: monkeypatch.setattr(clock, "now", lambda: shifted(now(), seconds))


def keyed(call):
    return {**call, "idempotency_key": new_id()}


def test_a_call_is_begun_reported_and_read(agent, run, server):
    call = agent.begin(run, {**SMALL, "targets": ["7"], "surface": "payments", "description": "It came broken"})
    assert (call["go"], call["status"], call["timeout_ms"]) == (True, "running", 30000)
    assert (agent.read(call)["go"], agent.read(call)["attempt_id"]) == (False, None)

    agent.report(call, output={"paid": 500}, duration_ms=1.5)
    second = agent.report(call, "failed")

    assert (second["status"], second["effect"], second["replayed"]) == ("succeeded", "applied", False)
    assert agent.read(call)["output"] == {"paid": 500}
    action = server.store.action(call["call_id"])
    assert (action.started.surface, action.started.said("targets")) == ("payments", ["7"])
    assert (action.started.provenance, action.latest.outcome.duration_us) == ("enforced", 1500)


def test_a_run_is_started_and_finished_once(agent, server):
    run = new_id().upper()
    first, second = (agent.ask("PUT", f"runs/{run}", {"task": task}) for task in ("one", "two"))
    agent.ask("POST", f"runs/{run}/finish", {"status": "failed"})

    assert first == second == {"run_id": run.lower(), "agent": "support", "finished": None, "cancelled": False}
    assert server.store.run(run.lower()).started.said("task") == "one"
    assert agent.ask("POST", f"runs/{run}/finish")["finished"] == "failed"
    assert agent.begin(run, SMALL)["error"]["code"] == "context_missing"


def test_a_denial_is_an_answer_and_stays_one(agent, run):
    first = agent.begin(run, {"tool": "drop_tables"})

    assert (first["go"], first["status"], first["effect"]) == (False, "denied", "none")
    assert agent.begin(run, {"tool": "drop_tables"}, first["call_id"]) == first


def test_only_the_request_that_got_a_go_ahead_gets_it_again(agent, run):
    first = agent.begin(run, SMALL, call := new_id(), request_id=(request := new_id()))

    again = agent.begin(run, SMALL, call, request_id=request)
    others = [agent.begin(run, SMALL, call, request_id=other) for other in (new_id(), None)]
    agent.report(first, output="paid")
    afterwards = agent.begin(run, SMALL, call, request_id=request)

    assert (again["go"], again["attempt_id"]) == (True, first["attempt_id"])
    assert [(one["go"], one["status"], one["attempt_id"]) for one in others] == [(False, "running", None)] * 2
    assert (afterwards["go"], afterwards["status"], afterwards["output"]) == (False, "succeeded", "paid")


def test_a_request_with_no_name_of_its_own_never_gets_a_second_go_ahead(agent, run):
    call = new_id()

    assert [agent.begin(run, SMALL, call)["go"] for _ in range(2)] == [True, False]
    assert "new UUID" in agent.begin(run, SMALL, call, request_id=call, status=400)["error"]


@pytest.mark.parametrize(("timeout_ms", "seconds"), [(600_000, calls.REPEAT_SECONDS + 1), (5000, 6), (5000, 3600)])
def test_a_late_repeat_gets_no_go_ahead_and_does_not_free_the_key(agent, run, later, timeout_ms, seconds):
    body = keyed({**SMALL, "timeout_ms": timeout_ms})
    call = agent.begin(run, body, request_id=(request := new_id()))
    later(seconds)

    repeat, retry = agent.begin(run, body, call["call_id"], request_id=request), agent.begin(run, body)

    assert [(one["go"], one["effect"]) for one in (repeat, retry)] == [(False, "unknown")] * 2


def test_of_many_workers_one_gets_the_go_ahead(agent, run):
    call, body = new_id(), keyed(SMALL)
    with ThreadPoolExecutor(8) as pool:
        same_id = list(pool.map(lambda _: agent.begin(run, SMALL, call, request_id=new_id()), range(8)))
        same_key = list(pool.map(lambda _: agent.begin(run, body, request_id=new_id()), range(8)))

    assert [sum(one["go"] for one in answers) for answers in (same_id, same_key)] == [1, 1]
    assert len({one["call_id"] for one in same_key}) == 1


@pytest.mark.parametrize("other", [{"tool": "Read"}, {"input": {"password": "second-word"}}, {"input": {}}])
def test_the_same_id_with_another_call_is_refused(agent, run, other):
    body = {"tool": "note", "input": {"password": "first-word"}}
    call = agent.begin(run, body, request_id=(request := new_id()))["call_id"]

    refusal = agent.begin(run, body | other, call, request_id=request, status=409)

    assert refusal["kind"] == "IllegalTransitionError"
    agent.begin(agent.start(), body, call, request_id=request, status=409)


def test_a_key_replays_the_output_also_when_that_answer_is_lost(agent, run):
    agent.report(agent.begin(run, body := keyed(SMALL)), output="paid")

    replay = agent.begin(run, body)

    assert (replay["go"], replay["status"], replay["output"], replay["replayed"]) == (False, "succeeded", "paid", True)
    assert agent.begin(run, body, replay["call_id"]) == replay
    assert agent.begin(run, body | {"input": {"cents": 1}})["error"]["code"] == "idempotency_conflict"


def test_a_doubt_blocks_its_key_until_a_person_resolves_it(agent, person, run):
    call = agent.begin(run, body := keyed(SMALL))
    agent.report(call, "timed_out", error={"code": "gateway", "message": "no answer"})

    blocked = agent.begin(run, body)
    listed = [one["action_id"] for one in person.ask("GET", "inbox")["doubts"]]
    resolved = person.do("resolve", call, {"effect": "none", "evidence": "not on the statement"})

    assert (blocked["go"], blocked["effect"], blocked["error"]["code"]) == (False, "unknown", "in_doubt")
    assert call["call_id"] in listed
    assert (resolved["effect"], resolved["error"]["code"]) == ("none", "gateway")
    assert agent.begin(run, body)["go"]


def test_an_approval_wakes_the_agent_and_is_used_once(agent, person, run, server):
    call = agent.begin(run, LARGE)
    assert agent.do("resume", call, LARGE)["status"] == call["status"] == "pending"
    assert call["call_id"] in [one["action_id"] for one in person.ask("GET", "inbox")["approvals"]]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(agent.read, call, "?wait=true")
        eventually(server.service.waiting.held.total)
        person.do("approve", call, request_id=(answer := new_id()))
        assert waiting.result()["status"] == "approved"

    person.do("approve", call, request_id=answer)
    person.do("approve", call, status=409)
    agent.do("resume", call, SMALL, status=409)
    request = new_id()
    resumes = [agent.do("resume", call, LARGE, request_id=one) for one in (request, request, new_id())]

    assert [one["go"] for one in resumes] == [True, True, False]
    approved = server.store.action(call["call_id"]).latest.approved
    assert (approved.said("by"), approved.said("authenticated")) == ("approver", "token")


def test_a_twin_of_a_waiting_call_is_led_to_it_from_any_run(agent, person, run):
    first, other_run, twin = agent.begin(run, body := keyed(LARGE)), agent.start(), new_id()

    answers = [agent.begin(other_run, body, twin) for _ in range(2)]
    person.do("approve", first)

    assert answers == [first, first]
    assert agent.do("resume", answers[0], body)["go"]


def test_a_rejection_and_a_cancellation_end_a_waiting_call(agent, person, run):
    rejected, cancelled = agent.begin(run, LARGE), agent.begin(run, LARGE)

    person.do("reject", rejected, {"reason": "too much"})
    assert person.ask("POST", f"runs/{run}/cancel")["cancelled"]

    assert agent.read(rejected, "?wait=true")["error"]["message"] == "too much"
    assert [agent.do("resume", call, LARGE)["status"] for call in (rejected, cancelled)] == ["denied", "cancelled"]


@pytest.mark.parametrize("tool", ["write_file", "pinned"])
@pytest.mark.parametrize(("leads_to", "go"), [("/srv/share/a", True), ("/etc/passwd", False), (None, False)])
def test_under_goes_by_the_resolved_paths(agent, run, tool, leads_to, go):
    body = {"tool": tool, "input": {"path": "/srv/share/a"}, "targets": ["/srv/share/a"] * (tool != "pinned")}

    assert agent.begin(run, body | {"resolved": {"/srv/share/a": [leads_to]} if leads_to else {}})["go"] is go


def test_an_agent_cannot_answer_or_reach_anothers_call(agent, run, server):
    call = agent.begin(run, LARGE)

    agent.do("approve", call, status=403)
    agent.ask("GET", "inbox", status=403)
    agent.ask("PUT", f"runs/{new_id()}", {"agent": "billing"}, status=403)
    with Client(server, "billing") as other:
        other.read(call, status=404)
        other.do("resume", call, LARGE, status=404)
        other.do("outcome", call, {"attempt_id": new_id(), "status": "succeeded"}, status=404)
        other.begin(run, SMALL, status=404)
        assert not other.begin(other.start(), LARGE, call["call_id"], status=400).get("go")


def test_an_outcome_needs_the_attempt_that_had_the_go_ahead(agent, run, server):
    waiting = agent.begin(run, LARGE)

    for attempt in (new_id(), server.store.action(waiting["call_id"]).latest.id):
        agent.do("outcome", waiting, {"attempt_id": attempt, "status": "succeeded"}, status=409)


def test_a_secret_of_the_input_is_kept_out_of_the_output_too(agent, run, server):
    call = agent.begin(run, {"tool": "note", "input": {"phrase": "plum-orchard-77"}, "secret_fields": ["phrase"]})

    agent.report(call, output="it was plum-orchard-77", secrets=call["secrets"])

    assert agent.read(call)["output_redacted"]
    assert b"plum-orchard-77" not in stored_bytes(server.service.ledger)


@pytest.mark.parametrize("output", ['"half \\ud83d"', "NaN", "[" * 300 + "]" * 300, '"%s"' % ("x" * 2**25)], ids=len)
def test_an_outcome_is_recorded_whatever_its_output(agent, run, output):
    call = agent.begin(run, SMALL)
    body = f'{{"attempt_id": "{call["attempt_id"]}", "status": "succeeded", "output": {output}}}'

    answer = agent.post(f"calls/{call['call_id']}/outcome", content=body, headers=JSON)

    assert (answer.status_code, answer.json()["status"]) == (200, "succeeded")


def test_a_large_input_is_governed_like_any_other(agent, run):
    body, call, request = {"tool": "note", "input": {"text": "x" * 2**21}}, new_id(), new_id()

    assert [agent.begin(run, body, call, request_id=request)["go"] for _ in range(2)] == [True, True]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "not JSON"),
        ("", "required"),
        ('{"tool": "note", "inptu": {}}', "inptu"),
        ('{"tool": "note", "input": [1]}', "input"),
        ('{"tool": "note", "input": {"a": %s}}' % ("[" * 101 + "]" * 101), "nested"),
        ('{"tool": "note", "input": {"a": %s}}' % ("[" * 10**5 + "]" * 10**5), "nested"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_body_is_refused_by_name(agent, run, server, body, cause):
    answer = agent.put(f"runs/{run}/calls/{(call := new_id())}", content=body, headers=JSON)

    assert (answer.status_code, answer.json()["kind"]) == (400, "ConfigurationError")
    assert cause in answer.json()["error"]
    assert not server.store.version(call)


def test_the_doors_refusals_come_through_as_they_are(agent):
    streamed = agent.put(f"runs/{new_id()}", content=iter([b" " * (2**20 + 1)]), headers=JSON)
    missing, wrong = agent.get("nothing"), agent.delete("inbox")

    assert (streamed.status_code, streamed.json()["error"]) == (413, "a body may be at most 1 MiB here")
    assert (missing.status_code, wrong.status_code, wrong.headers["allow"]) == (404, 405, "GET")
    assert missing.json().keys() == wrong.json().keys() == {"error", "kind"}


def test_the_document_needs_no_token_and_gives_each_routes_roles(server):
    paths = httpx.get(f"{server.url}v1/openapi.json", trust_env=False).json()["paths"]

    told = {(verb.upper(), path): one["x-roles"] for path, verbs in paths.items() for verb, one in verbs.items()}
    assert told == {(one.method, one.path): list(one.roles) for one in v1.ROUTES if one.path != "/v1/imports"}
    assert '"422"' not in json.dumps(paths)
