"""With no answer, the tool does not run. No lost reply, late request or dead server loses or repeats an effect."""

import asyncio
import stat
import threading
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial

import orjson
import pytest

import projections
from ledger import Ledger, LedgerError, OutcomeNotRecorded, Retry, StoreError, ToolContext, ToolError, tool
from ledger import _clock as clock
from ledger._domain.action import fold_actions
from ledger._domain.result import reported
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.preparing import prepare
from ledger._gate.commands import DIRECT, Settle, Withdraw
from ledger._remote import wire
from ledger._remote.connection import Connection
from ledger._runtime import run_sync
from ledger._server.operations import OPERATIONS
from ledger._store import Store
from tests.support import eventually
from tests.support.relay import Relay
from tests.support.serving import InProcess

SMALL, LARGE = {"order": "A1", "amount": 1}, {"order": "A2", "amount": 500}


def calls(server):
    with ExitStack() as stack:
        stack.callback((store := Store(server.location, "read")).close)
        return [(call.status("9999"), call.effect) for call in fold_actions(store.read()).values()]


def kinds(server):
    return [event.type for event in projections.events(server.location) if event.type != "source.claimed"]


class Forgetful(Relay):
    """It loses the first reply to each write."""

    def __init__(self, server):
        super().__init__(int(server.url.rstrip("/").rpartition(":")[2]))
        self.url = self.route(server.url)

    def drops(self, data):
        return b"POST /v1/gate/" in data and b"Ledger-Again" not in data and b"gate/watch" not in data


class Slow(Forgetful):
    """It loses nothing, and can hold back a request for one operation."""

    def drops(self, data):
        return False

    def hold(self, operation, copies=1):
        self.write = f"gate/{operation} ".encode()
        for _ in range(copies):
            self.hold_next_request()


def play(ledger, people, key):
    flaky = iter([ToolError("busy", "later", effect="none")])

    def look() -> None:
        if error := next(flaky, None):
            raise error

    with ledger(tool(action_class="read", retry=Retry(backoff_ms=1))(look)) as own, own.run(agent="support") as run:
        step = run.goal("Refund").plan_step("Pay")
        step.activate()
        results = [run.execute("refund", SMALL, idempotency_key=key, causes=[step]) for _ in range(2)]
        results += [run.execute("refund", LARGE, idempotency_key=key), run.execute("wipe"), run.execute("look")]
        results += [asked := run.execute("refund", LARGE), rejected := run.execute("refund", LARGE)]
        people.approve(asked.action_id)
        people.reject(rejected.action_id)
        results.append(own.resume(asked.action_id))
        with run.action("Sum up"):
            run.artifact("note")
        people.hold(run.id)
        people.evaluate(run.id, score=1)
        assert len(run.check("books", "passed")) == 36
        run.achieved()
    return [(one.status, one.effect, one.replayed, one.output, one.error and one.error.code) for one in results]


def test_losing_the_reply_to_every_write_changes_nothing(serve, shop, paid):
    server = serve()
    tokens = server.token("support"), server.token("ann", "admin")

    def through(url):
        before = len(kinds(server))
        with Ledger(url, token=tokens[1]) as people:
            told = play(lambda look: Ledger(url, token=tokens[0], tools=[*shop[:2], look]), people, url)
        return told, [kind for kind in kinds(server)[before:] if kind != "policy.recorded"]

    plain = through(server.url)
    with Forgetful(server) as relay:
        lossy = through(relay.url)

    assert relay.dropped > 25
    assert (lossy, paid) == (plain, ["A1", "A2"] * 2)


def test_late_copies_of_the_requests_of_a_run_and_an_admin_change_nothing(serve, shop, monkeypatch):
    server, sent, real = serve(), [], Connection.request

    def noting(*request):
        if "watch" not in request[2] and "renew" not in request[2]:
            sent.append(request)
        return real(*request)

    monkeypatch.setattr(Connection, "request", noting)
    people = server.ledger("ann", "admin")
    play(lambda look: Ledger(server.url, token=server.token("support"), tools=[*shop[:2], look]), people, "k")
    for days in (30, 60):
        run_sync(people._gate.custody.retain(days * 86_400_000, "keep", None, None))
    run_sync(people._gate.tokens.issue("bo", "agent", "0" * 64, None, None))
    run_sync(people._gate.tokens.revoke("bo", None))
    run_sync(people._gate.tokens.issue("bo", "agent", "1" * 64, None, None))
    before = kinds(server)

    for request in list(sent):
        with suppress(LedgerError):
            real(*request)

    assert (len(sent) > 30, kinds(server)) == (True, before)


@pytest.mark.parametrize(("found", "replayed", "effects"), [("none", False, 1), ("applied", True, 0)])
def test_a_late_copy_that_begins_a_call_while_its_tool_reconciles_is_that_call(serve, found, replayed, effects):
    server, paid, delivered = serve(), [], []

    def reconcile(doubt):
        server.ledger("ann", "approver").resolve(doubt.action_id, effect=found)
        delivered.append(relay.deliver_held())
        return found

    @tool(reconcile=reconcile)
    def refund(order: str, amount: int) -> None:
        if len(calls(server)) == 1:
            raise ConnectionError("the bank hung up")
        paid.append(order)

    with Slow(server) as relay, Ledger(relay.url, token=server.token("support"), tools=[refund]) as ledger:
        run = ledger.run(agent="support")
        assert run.execute("refund", SMALL, idempotency_key="k").effect == "unknown"
        relay.hold("begin")

        result = run.execute("refund", SMALL, idempotency_key="k")

    assert (result.ok, result.replayed, len(paid)) == (True, replayed, effects)
    assert (delivered, [status for status, _ in calls(server)]) == ([True], ["failed", "succeeded"])


def test_a_late_copy_is_no_go_ahead_for_an_intent_that_is_performed_anew(serve, monkeypatch):
    monkeypatch.setattr("ledger._remote.connection.PATIENCE_SECONDS", 0)
    server, tried = serve(), []

    @tool(reconcile=lambda doubt: "none")
    def refund(order: str, amount: int) -> None:
        tried.append(amount)
        raise ConnectionError("the bank hung up")

    with Slow(server) as relay, Ledger(relay.url, token=server.token("support"), tools=[refund]) as ledger:
        run, given = ledger.run(agent="support"), dict(SMALL)
        run.execute("refund", SMALL, idempotency_key="k")
        intent = ActionIntent(tool=ToolRequest("refund", given, idempotency_key="k"))
        relay.hold("begin")
        relay.drops = lambda data: b"gate/reconciled" in data
        with pytest.raises(StoreError):
            run.perform(intent)
        assert relay.deliver_held()
        given["amount"] = 500

        with pytest.raises(LedgerError, match="only once"):
            run.perform(intent)

    assert tried == [1]


def test_a_request_that_arrives_after_its_client_gave_up_begins_nothing(serve, shop, paid, monkeypatch):
    monkeypatch.setattr("ledger._remote.connection.PATIENCE_SECONDS", 0)
    server = serve()
    with Slow(server) as relay, Ledger(relay.url, token=server.token("support"), tools=shop) as ledger:
        run = ledger.run(agent="support")
        relay.hold("begin", copies=2)
        with pytest.raises(StoreError):
            run.execute("refund", SMALL, idempotency_key="k")
        assert run.execute("look").ok  # What was kept for the server goes first.

        assert relay.deliver_held() and relay.deliver_held()

        assert run.execute("refund", SMALL, idempotency_key="k").ok
    assert (calls(server), paid) == ([("succeeded", "none"), ("succeeded", "applied")], ["A1"])


def test_a_late_copy_of_a_repeat_does_not_ask_for_what_was_rejected(serve, shop):
    server = serve()
    with Slow(server) as relay, Ledger(relay.url, token=server.token("support"), tools=shop) as ledger:
        run = ledger.run(agent="support")
        asked = run.execute("refund", LARGE, idempotency_key="k")
        relay.hold("begin")
        assert run.execute("refund", LARGE, idempotency_key="k").action_id == asked.action_id
        server.ledger("ann", "approver").reject(asked.action_id)

        assert relay.deliver_held()

    assert calls(server) == [("denied", "none")]


def test_a_late_copy_of_a_request_that_changed_nothing_undoes_no_later_one(serve):
    server = serve()
    with Slow(server) as relay, Ledger(relay.url, token=server.token("ann", "admin")) as people:
        people.set_retention(maximum=timedelta(days=30))
        relay.hold("retain")
        people.set_retention(maximum=timedelta(days=30))
        people.set_retention(maximum=timedelta(days=600))

        assert relay.deliver_held()

    assert kinds(server).count("retention.set") == 2


def test_a_late_copy_of_a_request_that_was_refused_is_refused_too(serve):
    server = serve()
    run = server.ledger("support").run(agent="support")
    with Slow(server) as relay, Ledger(relay.url, token=server.token("ann", "admin")) as people:
        relay.hold("hold")
        with pytest.raises(LedgerError, match="not on hold"):
            people.lift_hold(run.id)
        people.hold(run.id)

        assert relay.deliver_held()

    assert [kind for kind in kinds(server) if kind.startswith("hold.")] == ["hold.placed"]


def test_a_refusal_whose_reply_is_lost_never_turns_into_a_success(serve):
    server = serve()
    run, people = server.ledger("support").run(agent="support"), server.ledger("ann", "admin")
    lifting = {"run_id": run.id, "held": False}
    lift = partial(people._gate._line.connection.send, "hold", lifting, request_id=clock.new_id(), again=True)

    for _ in range(2):
        with pytest.raises(LedgerError, match="not on hold"):
            lift()
    people.hold(run.id)
    with pytest.raises(LedgerError, match="refused when it first came"):
        lift()


def test_a_resent_repeat_does_not_wait_on_another_call_that_has_taken_its_key_since(serve, shop):
    server = serve()
    ledger = server.ledger("support", tools=shop)
    run, first = ledger.run(agent="support"), ledger.run(agent="support")
    asked = first.execute("refund", LARGE, idempotency_key="k")
    intent = ActionIntent(tool=ToolRequest("refund", LARGE, idempotency_key="k"))
    prepared = prepare(ledger._executor.registry, run.id, intent, DIRECT)
    repeat = prepared.command._replace(call=prepared.call._replace(meaning=prepared.meaning()))
    assert send(ledger, "begin", repeat)["kind"] == "Deferred"

    server.ledger("ann", "approver").reject(asked.action_id)
    first.execute("refund", {**LARGE, "order": "B9"}, idempotency_key="k")

    assert send(ledger, "begin", repeat, again=True)["value"]["error"]["code"] == "in_progress"


def test_an_erasure_with_no_answer_is_not_sent_again_and_says_so(serve):
    server = serve()
    server.ledger("support").run(agent="support", task="Refund", subjects=["bo@example.com"]).finish()
    with Forgetful(server) as relay, Ledger(relay.url, token=server.token("ann", "admin")) as people:
        assert people.erase(subject="bo@example.com", reason="asked", dry_run=True).contents

        with pytest.raises(StoreError, match="may not have been done, so ask for it again"):
            people.erase(subject="bo@example.com", reason="asked")


def test_a_lost_reply_does_not_change_the_answer_about_a_call_that_waits(serve, shop):
    server = serve()
    asked = server.ledger("support", tools=shop).run(agent="support").execute("refund", LARGE, idempotency_key="k")
    with (
        Forgetful(server) as relay,
        Ledger(relay.url, token=server.token("support"), tools=shop) as ledger,
        Ledger(relay.url, token=server.token("ann", "approver")) as people,
    ):
        run = ledger.run(agent="support")

        twin = run.execute("refund", LARGE, idempotency_key="k")
        withdrawn = run_sync(ledger._gate.withdraw(Withdraw(run.execute("refund", LARGE).action_id)))
        people.approve(asked.action_id, session="rule")
        ended_a_session = run_sync(people._gate.reject(asked.action_id, None, None))

    assert (twin.status, twin.action_id) == ("pending", asked.action_id)
    assert (withdrawn.status, ended_a_session) == ("cancelled", True)


def test_with_no_answer_the_tool_does_not_run_and_its_start_is_no_doubt(serve, shop, paid, monkeypatch):
    monkeypatch.setattr("ledger._remote.connection.PATIENCE_SECONDS", 0.2)
    server = serve()
    with Forgetful(server) as relay, Ledger(relay.url, token=server.token("support"), tools=shop) as ledger:
        run = ledger.run(agent="support")
        relay.drops = lambda data: b"gate/begin" in data

        with pytest.raises(StoreError, match="gave no answer"):
            run.execute("refund", {**SMALL, "api_key": ""}, idempotency_key="k")

        relay.drops = lambda data: False
        assert paid == []
        assert run.execute("refund", SMALL, idempotency_key="k").ok
    assert (calls(server), paid) == ([("cancelled", "none"), ("succeeded", "applied")], ["A1"])


def test_a_go_ahead_that_comes_after_the_deadline_is_not_given(serve, shop, paid):
    server = serve()
    with (
        Forgetful(server) as relay,
        Ledger(relay.url, token=server.token("support"), tools=shop, timeout_ms=1) as ledger,
    ):
        result = ledger.run(agent="support").execute("refund", SMALL)

    assert (result.status, result.effect, paid, calls(server)) == ("cancelled", "none", [], [("cancelled", "none")])


def begin_of(ledger, **more):
    intent = ActionIntent(tool=ToolRequest("refund", SMALL))
    command = prepare(ledger._executor.registry, ledger.run(agent="support").id, intent, DIRECT).command
    return command._replace(request_id=clock.new_id(), **more)


def send(ledger, operation, command, again=False):
    body, headers = orjson.dumps(wire.plain({"command": command})), {wire.AGAIN: "1"} if again else {}
    return ledger._gate._line.connection.request("POST", wire.GATE + operation, body, headers).json()["value"]


def settle(ledger, begun, outcome, **more):
    send(ledger, "settle", Settle(begun["value"]["action_id"], begun["value"]["invocation_id"], outcome, **more))


def test_a_stray_copy_of_a_request_is_no_word_that_its_tool_did_not_run(serve, shop):
    server = serve()
    ledger = server.ledger("support", tools=shop, timeout_ms=1)
    begun = send(ledger, "begin", command := begin_of(ledger), again=True)
    time.sleep(0.01)

    assert send(ledger, "begin", command, again=True)["kind"] == "Lapsed"

    settle(ledger, begun, reported("succeeded"))
    assert calls(server) == [("succeeded", "applied")]


def test_a_request_for_a_retry_that_its_copy_overtook_begins_no_further_attempt(serve, shop):
    server = serve()
    ledger, harmless = server.ledger("support", tools=shop), reported("failed", effect="none")
    settle(ledger, send(ledger, "begin", first := begin_of(ledger)), harmless, retry=True)
    retry = first._replace(step="retry", request_id=clock.new_id())
    settle(ledger, send(ledger, "begin", retry, again=True), harmless, retry=True)

    assert (send(ledger, "begin", retry)["kind"], calls(server)) == ("Deferred", [("failed", "none")])


def test_a_call_may_go_back_and_forth_between_two_servers(serve, shop):
    here, there = (serve().ledger("support", tools=shop) for _ in range(2))
    retried, slow = begin_of(here), begin_of(here)

    settle(there, send(here, "begin", retried), reported("failed", effect="none"), retry=True)
    second = send(there, "begin", retried._replace(step="retry", request_id=clock.new_id()))
    settle(here, second, reported("succeeded"))
    settle(there, begun := send(here, "begin", slow), reported("timed_out")._replace(abandoned=True))
    settle(here, begun, reported("succeeded"), late=True)

    assert calls(serve()) == [("succeeded", "applied"), ("timed_out", "applied")]


def test_an_outcome_that_the_server_fails_on_holds_back_no_other_and_is_not_lost(serve, shop, monkeypatch):
    server, real = serve(), OPERATIONS["settle"].function
    ledger = server.ledger("support", tools=shop)
    run, failing = ledger.run(agent="support"), threading.Event()

    async def choosy(at, command):
        if failing.is_set() and b"refunded 13" in command.output.json:
            raise StoreError("not this one")
        return await real(at, command)

    assert run.execute("refund", SMALL).ok
    monkeypatch.setattr(OPERATIONS["settle"], "function", choosy)
    monkeypatch.setattr("ledger._remote.outbox._LONGEST_PAUSE_SECONDS", 0.3)
    failing.set()

    assert [run.execute("refund", {**SMALL, "amount": amount}).ok for amount in (13, 2)] == [True, True]
    assert [status for status, _ in calls(server)] == ["succeeded", "unknown", "succeeded"]
    failing.clear()
    assert eventually(lambda: calls(server) == [("succeeded", "applied")] * 3)


def test_too_many_reports_do_not_cost_the_outcome(serve, monkeypatch, caplog):
    for module in ("_remote.wire", "_server.vetting"):
        monkeypatch.setattr(f"ledger.{module}.MOST_LISTED", 2)

    def look(context: ToolContext) -> None:
        for name in "abc":
            context.state_change("seen", name)

    server = serve()

    assert server.ledger("support", tools=[tool(look)]).run(agent="support").execute("look").ok
    assert (calls(server), "only the first 2 reports" in caplog.text) == ([("succeeded", "applied")], True)


def test_a_client_whose_clock_is_ahead_still_gets_its_time(sqlite_path, policy_file, shop, monkeypatch):
    with InProcess(sqlite_path, policy_file) as server:
        run, true = server.ledger("support", tools=shop).run(agent="support"), time.time
        monkeypatch.setattr(time, "time", lambda: true() + 3600)

        assert run.execute("refund", SMALL).ok


def test_an_outcome_waits_in_a_private_file_until_the_server_is_back(sqlite_path, policy_file, ledger_home):
    paid = []
    with InProcess(sqlite_path, policy_file) as server:

        @tool
        def refund(order: str, amount: int, api_key: str, context: ToolContext) -> str:
            server.kill()
            paid.append(order)
            context.state_change("paid", f"{order} by {api_key}")
            return f"refunded with {api_key}"

        given = {**SMALL, "api_key": "hunter2-and-more"}
        with server.ledger("support", tools=[refund]).run(agent="support") as run:
            result = run.execute("refund", given, idempotency_key="k")

        kept = list((ledger_home / "outbox").rglob("*.json"))
        assert (result.status, result.effect, result.output) == (
            "succeeded",
            "applied",
            "refunded with hunter2-and-more",
        )
        assert [stat.S_IMODE(path.stat().st_mode) for path in (*kept, kept[0].parent)] == [0o600, 0o600, 0o700]
        assert not any(b"hunter2" in path.read_bytes() for path in kept)
        server.start()
        again = (
            server.ledger("support", tools=[refund]).run(agent="support").execute("refund", given, idempotency_key="k")
        )

        assert (again.ok, again.replayed, again.output_redacted, paid) == (True, True, True, ["A1"])
        assert projections.receipt(sqlite_path, run.id).outcome.status == "completed"
        assert eventually(lambda: not list((ledger_home / "outbox").rglob("*.json")))


def test_an_outcome_that_can_be_neither_sent_nor_kept_is_raised(sqlite_path, policy_file, ledger_home):
    with InProcess(sqlite_path, policy_file) as server:
        run = server.ledger("support", tools=[tool(id="look")(lambda: server.kill() or "seen")]).run(agent="support")
        (ledger_home / "outbox").write_text("in the way")

        with pytest.raises(OutcomeNotRecorded) as raised:
            run.execute("look")

    assert (raised.value.result.status, raised.value.result.output) == ("succeeded", "seen")


def test_a_wait_for_approval_outlives_a_kill_of_the_server_and_pays_once(sqlite_path, policy_file, shop, paid):
    with InProcess(sqlite_path, policy_file) as server:
        run, results = server.ledger("support", tools=shop).run(agent="support"), []
        waiter = threading.Thread(target=lambda: results.append(run.execute("refund", LARGE, wait_ms=120_000)))
        waiter.start()
        (asked,) = eventually(lambda: projections.approvals(sqlite_path))
        server.kill()
        server.start()

        server.ledger("ann", "approver").approve(asked.action_id)

        waiter.join()
    assert ([result.status for result in results], paid) == (["succeeded"], ["A2"])


def test_many_waiting_calls_of_one_process_hold_one_request(serve, shop, paid):
    server = serve()
    run, people = server.ledger("support", tools=shop).run(agent="support"), server.ledger("ann", "approver")

    def answer():
        waiting = eventually(lambda: len(found := projections.approvals(server.location)) == 30 and found)
        assert eventually(lambda: server.service.waiting.held["support"] == 1)
        for call in waiting:
            people.approve(call.action_id)

    async def main():
        waits = [run.aexecute("refund", {**LARGE, "order": str(n)}, wait_ms=120_000) for n in range(30)]
        return await asyncio.gather(*waits, asyncio.to_thread(answer))

    assert [result.ok for result in asyncio.run(main())[:30]] == [True] * 30
    assert sorted(map(int, paid)) == list(range(30))


def test_two_servers_before_one_postgresql_are_one_ledger(postgres_url, policy_file, shop, paid):
    with InProcess(postgres_url, policy_file) as first, InProcess(postgres_url, policy_file) as second:
        here, there = (server.ledger("support", tools=shop) for server in (first, second))
        run = here.run(agent="support")
        twins = [run, there.attach(run.id)] * 4

        async def race():
            return await asyncio.gather(*(twin.aexecute("refund", SMALL, idempotency_key="k") for twin in twins))

        asyncio.run(race())
        asked = run.execute("refund", LARGE).action_id
        threading.Timer(0.3, second.ledger("ann", "approver").approve, [asked]).start()

        assert (here.resume(asked, wait_ms=120_000).ok, paid) == (True, ["A1", "A2"])
        assert eventually(
            lambda: (report := projections.verify(postgres_url)).verdict == "intact" and not report.unsealed
        )
