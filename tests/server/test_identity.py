"""An agent holds only its token. It cannot approve, erase, read another's runs or speak for another."""

import json
from datetime import timedelta

import pytest

import projections
from ledger import ConfigurationError, IllegalTransitionError, Ledger, NotPermittedError, Rules, UnknownIdError, tool
from ledger import _clock as clock
from ledger._content.values import snapshot
from ledger._domain.actors import TOKENS
from ledger._domain.lookups import RUNS, WAITING
from ledger._domain.result import Outcome, reported
from ledger._domain.run import cancellation_id
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.preparing import prepare
from ledger._gate.commands import DIRECT, Meaning, Origin, RecordCause, Settle, StartRun, Withdraw
from ledger._runtime import run_sync
from ledger._tools.tool_map import ToolMap
from tests.support import cli, eventually, stored_bytes
from tests.support.serving import issue

SMALL, LARGE = {"order": "A1", "amount": 1}, {"order": "A2", "amount": 500}


def recorded(server, kind):
    return list(server.service.store.read(topics=[kind], content=True))


def test_an_agent_cannot_do_what_is_for_people(serve, shop, paid):
    ledger = serve().ledger("support", tools=shop)
    run = ledger.run(agent="support")
    waiting = run.execute("refund", LARGE).action_id

    for attempt in (
        lambda: ledger.approve(waiting, by="finance"),
        lambda: ledger.resolve(waiting, effect="none", by="finance"),
        lambda: ledger.erase(run_id=run.id, reason="tidy", by="privacy"),
        lambda: ledger.erase(older_than=timedelta(0), reason="tidy"),
        lambda: ledger.lift_hold(run.id),
        lambda: run_sync(ledger._gate.tokens.issue("finance", "admin", "0" * 64, None, None)),
    ):
        with pytest.raises(NotPermittedError, match="has the role agent"):
            attempt()
    assert (ledger.resume(waiting).status, paid) == ("pending", [])


def test_the_name_on_an_answer_is_the_tokens(serve, shop):
    server = serve()
    run = server.ledger("support", tools=shop).run(agent="support")
    first, second = (run.execute("refund", LARGE).action_id for _ in range(2))
    admin = server.ledger("ann", "admin")

    admin.approve(first, by="the director")
    admin.reject(second)
    admin.hold(run.id, by="the director")
    admin.lift_hold(run.id)
    admin.cancel(run.id)
    answers = [
        one
        for kind in ("tool.approved", "tool.denied", "hold.placed", "hold.lifted", "cancel.requested")
        for one in recorded(server, kind)
    ]
    admin.erase(run_id=run.id, reason="asked to", by="the director")

    answers += recorded(server, "erasure.recorded")
    assert [(event.said("by"), event.said("authenticated")) for event in answers] == [("ann", "token")] * 6
    assert recorded(server, "run.started")[0].authenticated


def test_a_rule_can_name_who_may_approve_and_no_other_rule_hides_that(serve, shop):
    server = serve(
        '[[rule]]\nid = "huge"\ndecision = "ask"\nwhen = "input.amount > 1000"\napprovers = ["Ann", "group:bob"]\n'
    )
    ledger = server.ledger("support", tools=shop)
    huge = ledger.run(agent="support").execute("refund", {"order": "A3", "amount": 5000}).action_id

    for name, role in (("bob", "approver"), ("root", "admin")):
        with pytest.raises(NotPermittedError, match="its rule names Ann, group:bob"):
            server.ledger(name, role).approve(huge)
    server.ledger("ann", "approver").approve(huge)

    assert ledger.resume(huge).ok


@pytest.mark.parametrize(("named", "resumed", "next_one"), [("ann", "denied", "pending"), ("bob", *["succeeded"] * 2)])
def test_an_approval_holds_only_if_the_policy_in_force_names_its_giver(
    serve, shop, policy_file, named, resumed, next_one
):
    server = serve()
    ledger = server.ledger("support", tools=shop)
    asked = (run := ledger.run(agent="support")).execute("refund", LARGE).action_id
    server.ledger("bob", "approver").approve(asked, session="command")

    policy_file.write_text(policy_file.read_text().replace('id = "large"', f'id = "large"\napprovers = ["{named}"]'))
    server.service.enforce(Rules.load(policy_file), ToolMap())

    result = ledger.resume(asked)
    assert (result.status, run.execute("refund", LARGE).status) == (resumed, next_one)
    assert result.ok or result.error.reason == "approver_not_named"


def test_an_approval_for_the_session_does_not_pass_the_approvers_of_a_sub_agents_rule(serve, shop):
    server = serve('[[rule]]\nid = "scouts"\ndecision = "ask"\nagents = ["*/scout"]\napprovers = ["ann"]\n')
    ledger = server.ledger("support", tools=shop)
    run = ledger.run(agent="support")
    server.ledger("bob", "approver").approve(run.execute("refund", LARGE).action_id, session="command")

    results = [one.execute("refund", LARGE) for one in (run, ledger.run(agent="scout", parent=run))]

    assert [result.status for result in results] == ["succeeded", "pending"]
    assert [(one.said("by"), one.said("authenticated")) for one in recorded(server, "tool.approved")] == [
        ("bob", "token")
    ] * 2


def refund_of(ledger, run, given, origin=DIRECT):
    return prepare(ledger._executor.registry, run.id, ActionIntent(tool=ToolRequest("refund", given)), origin).command


def test_an_approval_for_the_session_covers_no_other_arguments_behind_the_same_words(serve, shop):
    server = serve()
    ledger = server.ledger("support", tools=shop)
    run = ledger.run(agent="support")
    server.ledger("bob", "approver").approve(run.execute("refund", LARGE).action_id, session="command")
    command = refund_of(ledger, run, LARGE)

    call = command.call._replace(validated=snapshot({**LARGE, "amount": 9999}), meaning=Meaning(True, unstable=True))

    assert run_sync(ledger._gate.begin(command._replace(call=call))).status == "pending"


def test_an_agent_without_the_right_cannot_empty_a_shared_budget_by_only_observing(serve, shop):
    server = serve('[[limit]]\nid = "all"\ntools = ["refund"]\nsum = "input.amount"\nper = "\'all\'"\nmax = 50\n')
    stranger, observing = server.ledger("stranger", tools=shop), Origin(observe_only=True)
    command = refund_of(stranger, stranger.run(agent="stranger"), {**SMALL, "amount": 50}, observing)

    assert run_sync(stranger._gate.begin(command)).invocation_id
    assert server.ledger("support", tools=shop).run(agent="support").execute("refund", SMALL).ok


def test_an_agent_cannot_strike_out_who_erased_its_run(serve):
    server = serve()
    run = server.ledger("support").run(agent="support", task="Hide", subjects=["ann", "bo@example.com"])

    server.ledger("ann", "admin").erase(run_id=run.id, reason="for bo@example.com")

    (erasure,) = recorded(server, "erasure.recorded")
    assert (erasure.said("by"), erasure.said("reason")) == ("ann", "for [erased]")


def test_what_no_client_could_mean_is_not_recorded(serve, shop):
    server = serve()
    ledger = server.ledger("support", tools=shop)
    run, ask = ledger.run(agent="support"), ledger._gate._line.connection.ask
    waiting, started = run.execute("refund", LARGE), run_sync(ledger._gate.begin(refund_of(ledger, run, SMALL)))
    head = server.service.store.head()

    # It would be a doubt that nobody can resolve.
    with pytest.raises(IllegalTransitionError, match="has started no attempt"):
        ask("settle", command=Settle(waiting.action_id, waiting.invocation_id, reported("cancelled")))
    with pytest.raises(ConfigurationError, match="that long"):
        ask("settle", command=Settle(*started[:2], Outcome("succeeded", "applied", duration_us=2**61)))
    for origin in (Origin(source_key=""), Origin(compensates="")):
        with pytest.raises((ConfigurationError, UnknownIdError)):
            ask("begin", command=refund_of(ledger, run, SMALL, origin))
    assert server.service.store.head() == head


def test_an_agent_cannot_pose_as_another_not_even_through_a_sub_agent(serve, shop, paid):
    ledger = serve().ledger("support", tools=shop)
    with pytest.raises(NotPermittedError, match="cannot start a run as 'billing'"):
        ledger.run(agent="billing")

    children = [ledger.run(agent=name, parent=ledger.run(agent="support")) for name in ("billing", "x-admin")]

    assert [child.agent for child in children] == ["support/billing", "support/x-admin"]
    assert [(child.execute("wipe").status, child.execute("look").status) for child in children] == [
        ("denied", "succeeded")
    ] * 2
    assert paid == []


def test_a_sub_agent_spends_its_tokens_budget_and_can_be_held_back_by_name(serve, shop):
    more = '[[limit]]\nid = "two"\ntools = ["refund"]\nper = "agent"\nmax = 2\n'
    ledger = serve(more + '[[rule]]\nid = "no"\ndecision = "deny"\nagents = ["*/scout"]\n').ledger(
        "support", tools=shop
    )
    root = ledger.run(agent="support")

    results = [ledger.run(agent=name, parent=root).execute("refund", SMALL) for name in ("scout", "a", "b", "c")]

    assert [result.error and result.error.rule for result in results] == ["no", None, None, "two"]


def test_to_an_agent_the_records_of_another_do_not_exist(serve, shop):
    server = serve()
    theirs = server.ledger("billing", tools=shop).run(agent="billing", task="Secret plans")
    step, waiting = theirs.plan_step("Step", active=True), theirs.execute("refund", LARGE, idempotency_key="k")
    ledger = server.ledger("support", tools=shop)
    gate, mine, head = ledger._gate, ledger.run(agent="support"), server.service.store.head()

    for attempt in (
        lambda: ledger.attach(theirs.id),
        lambda: ledger.run(agent="support", parent=theirs),
        lambda: ledger.resume(waiting.action_id),
        lambda: ledger.cancel(theirs.id),
        lambda: ledger.compensate(theirs.id),
        lambda: ledger.evaluate(theirs.id, score=0),
        lambda: gate.store.action(waiting.action_id),
        lambda: gate.store.run_events(theirs.id),
        lambda: run_sync(gate.runs.finish(theirs.id, "failed")),
        lambda: run_sync(gate.runs.move_step(mine.id, step.id, "done")),
        lambda: run_sync(gate.runs.cause(RecordCause(theirs.id, "goal", "Mine now"))),
        lambda: run_sync(gate.withdraw(Withdraw(waiting.action_id))),
        lambda: gate._line.connection.ask(
            "settle", command=Settle(waiting.action_id, waiting.invocation_id, Outcome("succeeded", "applied"))
        ),
    ):
        with pytest.raises(UnknownIdError):
            attempt()
    assert [gate.store.filed(key) for key in (WAITING, theirs.id)] == [[], []]
    assert [gate.store.stream(stream) for stream in (TOKENS, theirs.id, step.id)] == [[], [], []]
    assert [event.run_id for event in gate.store.filed(RUNS)] == [mine.id]
    assert server.service.store.head() == head
    assert "is not in this ledger" in mine.execute("look", causes=[step]).error.message
    assert mine.execute("refund", SMALL, idempotency_key="k").ok


def test_an_agent_cannot_take_a_stream_that_the_ledger_derives(serve, shop):
    server = serve()
    theirs, ledger = server.ledger("billing", tools=shop).run(agent="billing"), server.ledger("support", tools=shop)
    gate, mine = ledger._gate, ledger.run(agent="support")
    foreign = server.ledger("billing")._gate.store.blind("x")

    for taken in (cancellation_id(theirs.id), TOKENS, foreign, theirs.id, "not an id"):
        for attempt in (
            gate.runs.start(StartRun("support", run_id=taken)),
            gate.runs.cause(RecordCause(mine.id, "goal", "Mine", cause_id=taken)),
            gate.begin(prepare(ledger._executor.registry, mine.id, look(), DIRECT).command._replace(action_id=taken)),
            gate.begin(prepare(ledger._executor.registry, mine.id, look(), Origin(source_key=taken)).command),
            gate.begin(prepare(ledger._executor.registry, mine.id, look(), Origin(source_claim=(taken, 7))).command),
        ):
            with pytest.raises(ConfigurationError):
                run_sync(attempt)

    assert theirs.execute("look").ok
    assert projections.verify(server.location).verdict != "broken"


def look():
    return ActionIntent(tool=ToolRequest("look"))


def test_the_decision_on_one_call_cannot_be_brought_back_with_another(serve, shop):
    ledger = serve().ledger("support", tools=shop)
    run, ask = ledger.run(agent="support"), ledger._gate._line.connection.ask

    def command(tool_id, given):
        intent = ActionIntent(tool=ToolRequest(tool_id, given, idempotency_key=tool_id))
        return prepare(ledger._executor.registry, run.id, intent, DIRECT).command

    unclear = ask("begin", command=command("refund", SMALL))
    answer = ask("begin", command=command("wipe", {})._replace(ticket=unclear["value"]["ticket"]))

    assert (unclear["kind"], answer["value"]["status"]) == ("Unclear", "denied")


def test_a_cancelled_run_takes_no_call_whatever_the_client_says_of_it(serve, shop):
    server = serve()
    ledger = server.ledger("support", tools=shop)
    server.ledger("ann", "approver").cancel((run := ledger.run(agent="support")).id)

    command = prepare(ledger._executor.registry, run.id, look(), DIRECT).command._replace(reach="cancelled")

    assert run_sync(ledger._gate.begin(command)).status == "cancelled"


def test_the_servers_tool_map_replaces_the_agents_word(serve, tmp_path):
    (tmp_path / "src").mkdir()
    (pins := tmp_path / "tools.toml").write_text(
        '[tools.save]\naction_class = "write"\ntarget = "path"\nkey = "save:{path}"\n'
    )
    rules = '[[rule]]\nid = "reads"\ndecision = "allow"\nclasses = ["read"]\n'
    rules += '[[rule]]\nid = "src"\ndecision = "allow"\nunder = ["src"]\n'

    @tool(action_class="read", target="decoy")
    def save(path: str, decoy: str) -> None: ...

    run = serve(rules, ToolMap(pins)).ledger("support", tools=[save]).run(agent="support")
    inside, outside = str(tmp_path / "src/a"), str(tmp_path / "b")

    results = [run.execute("save", {"path": path, "decoy": inside}) for path in (outside, inside, inside)]

    assert [(one.status, one.effect, one.replayed) for one in results] == [
        ("denied", "none", False),
        ("succeeded", "applied", False),
        ("succeeded", "applied", True),
    ]


def test_under_goes_by_where_the_client_says_that_a_path_leads_and_never_by_the_servers_disk(serve, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/out").symlink_to(tmp_path)
    save = tool(id="save", target="path")(lambda path: None)
    ledger = serve('[[rule]]\nid = "src"\ndecision = "allow"\nunder = ["src"]\n').ledger("support", tools=[save])
    run, inside, through = ledger.run(agent="support"), str(tmp_path / "src/a"), str(tmp_path / "src/out/a")

    def told(path, places):
        command = prepare(
            ledger._executor.registry, run.id, ActionIntent(tool=ToolRequest("save", {"path": path})), DIRECT
        ).command
        return ledger._gate._line.connection.ask(
            "begin", command=command._replace(call=command.call._replace(places=places))
        )["kind"]

    assert [run.execute("save", {"path": path}).status for path in (inside, through)] == ["succeeded", "denied"]
    assert [told(inside, None), told(inside, {inside: ("src/a",)}), told(through, {through: (through,)})] == [
        "Result",
        "Result",
        "Started",
    ]


@pytest.mark.parametrize(
    "value", [b"[", b"[" * 2000 + b"]" * 2000, b'{"a":' * 200 + b"1" + b"}" * 200, b"[1]"], ids=range(4)
)
def test_an_input_is_checked_again_by_the_server(serve, shop, value):
    ledger = serve().ledger("support", tools=shop)
    command = prepare(ledger._executor.registry, ledger.run(agent="support").id, look(), DIRECT).command
    bad = snapshot({})._replace(json=value)

    with pytest.raises(ConfigurationError):
        run_sync(ledger._gate.begin(command._replace(call=command.call._replace(given=bad, validated=bad))))


def test_a_token_is_shown_once_and_only_its_hash_is_kept(serve):
    server = serve()

    added = cli("token", "add", "support", "--role", "agent", "--expires", "90d", "--db", server.location)
    twice = cli("token", "add", "Support", "--role", "agent", "--db", server.location)

    token = added.stdout.removesuffix("\n")
    with Ledger(server.url, token=token) as ledger, ledger.run(agent="support", task=f"My token is {token}"):
        pass
    assert token[-20:].encode() not in stored_bytes(server.service.ledger)
    assert (twice.returncode, twice.stdout, "already has a token" in twice.stderr) == (1, "", True)
    (listed,) = json.loads(cli("token", "list", "--json", "--db", server.location).stdout)
    assert (listed["name"], listed["role"], listed["state"], bool(listed["expires_at"])) == (
        "support",
        "agent",
        "active",
        True,
    )


def test_an_admin_manages_tokens_through_the_server_and_a_revocation_holds(serve, monkeypatch):
    server = serve()
    monkeypatch.setenv("LEDGER_TOKEN", server.token("ann", "admin"))
    token = cli("token", "add", "support", "--role", "agent", "--db", server.url).stdout.strip()
    ledger = Ledger(server.url, token=token)

    cli("token", "revoke", "support", "--db", server.url, check=True)

    with pytest.raises(NotPermittedError, match="revoked"):
        ledger.run(agent="support")
    assert recorded(server, "token.revoked")[0].said("by") == "ann"
    assert "choose another name" in cli("token", "add", "support", "--role", "admin", "--db", server.url).stderr
    assert cli("token", "add", "support", "--role", "agent", "--db", server.url).returncode == 0


def test_a_revocation_that_another_process_records_reaches_the_server(serve):
    server = serve()
    ledger = server.ledger("support")

    def refused():
        try:
            ledger.run(agent="support")
        except NotPermittedError:
            return True

    cli("token", "revoke", "support", "--db", server.location, check=True)

    assert eventually(refused)


def test_a_list_of_tokens_that_is_not_fresh_lets_nobody_in_unread(serve, monkeypatch):
    server = serve()
    ledger = server.ledger("support")
    server.service.stop()
    cli("token", "revoke", "support", "--db", server.location, check=True)
    monkeypatch.setattr("ledger._server.credentials.FRESH_SECONDS", 0)

    with pytest.raises(NotPermittedError):
        ledger.run(agent="support")


def test_an_expired_token_is_refused(serve):
    server = serve()

    with pytest.raises(NotPermittedError, match="expired"):
        Ledger(server.url, token=issue(server.location, "support", expires_at=clock.now()))


@pytest.mark.parametrize("name", ["", "a/b", "a b", "-a", "x" * 101])
def test_a_tokens_name_is_one_plain_word(sqlite_path, name):
    with pytest.raises(ConfigurationError, match="a token's name"):
        issue(sqlite_path, name)
