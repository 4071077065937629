"""What holds in every framework, through its real agent loop."""

import asyncio
import re
import threading
from collections import Counter

import pytest
from pydantic import SecretStr

import projections
from ledger import ConfigurationError, Grants, IllegalTransitionError, Ledger, Rules, tool
from ledger.adapters import using
from tests.adapters import scenario
from tests.adapters.frameworks.drivers import ByName, LangChainAsync, OpenAIAgents, calls, events, rows
from tests.support import AllowAll, cli, spawn, stored_bytes

SCRIPT = [[(f"call-{number}", name, given)] for number, (name, given) in enumerate(scenario.CALLS)]
READ, PUBLISH = ("r", "read_note", {"path": "a.txt"}), ("p", "publish_note", {"path": "c.txt"})


@pytest.fixture
def ran():
    return []


@pytest.fixture
def asking(driver, open_ledger, ran):
    """An agent that has paused on the second call of a batch."""
    policy = ByName(publish_note="ask")
    ledger = open_ledger(policy=policy)
    agent = driver(ledger, scenario.functions(ran), [[READ, PUBLISH]])
    paused = agent.start()
    (waiting,) = events(ledger, paused.run_id, "tool.escalated")
    assert ran == ["read_note"]
    return ledger, agent, paused, waiting.action_id, policy


@pytest.mark.parametrize("store", ["sqlite_path", "postgres_url"])
def test_the_scenario_gives_the_receipt_of_the_plain_api(driver, store, request, tmp_path, ran):
    with Ledger(request.getfixturevalue(store), policy=Rules.load(scenario.policy_file(tmp_path))) as ledger:
        agent = driver(ledger, scenario.functions(ran), SCRIPT, tools=scenario.DECLARED)

        paused = agent.start()
        assert projections.receipt(ledger, paused.run_id).outcome.status == "pending"
        ended = agent.resume(paused.saved, True, scenario.APPROVER)

        receipt = projections.receipt(ledger, paused.run_id)
        assert scenario.essence(receipt) == scenario.reference(tmp_path)
        assert (ended.run_id, ended.saved, ran) == (paused.run_id, None, scenario.RAN)
        assert receipt.task.summary == scenario.TASK
        assert [row.tool_call_id for row in receipt.tools] == ["call-0", "call-1", "call-2", "call-3"]
        assert events(ledger, ended.run_id, "tool.approved")[0].said("by") == scenario.APPROVER
        assert "the archive is full" in events(ledger, ended.run_id, "tool.failed")[0].said("message")
        assert agent.heard[0] == "the text of a.txt"
        assert agent.heard[1].startswith("Error (authorization_denied)")
        assert ledger._store.run(ended.run_id).started.tools.keys() == scenario.DECLARED.keys()


def test_the_prompt_and_the_models_text_are_the_causes(driver, open_ledger):
    ledger = open_ledger(policy=ByName(publish_note="ask"))
    agent = driver(ledger, scenario.functions([]), [[READ, PUBLISH], [("later", *READ[1:])]])

    run_id = agent.resume(agent.start("Ship it").saved, True).run_id

    def chain(event):
        causes = [ledger._store.latest(cause) for cause in event.causes or ()]
        return [link for cause in causes for link in (*chain(cause), (cause.kind, cause.said("summary")))]

    first, second = ([("goal", "Ship it"), ("reasoning", text)] for text in ("Step 1.", "Step 2."))
    assert [chain(call.started) for call in calls(ledger, run_id)] == [first, first, second]
    assert len(events(ledger, run_id, "cause.recorded")) == 3


@pytest.mark.embedded("the other process opens the store")
def test_a_pause_is_approved_by_the_command_and_resumed_in_another_process(driver, open_ledger, tmp_path, ran):
    ledger = open_ledger(policy=Rules.load(scenario.policy_file(tmp_path)))
    paused = driver(ledger, scenario.functions(ran), SCRIPT, tools=scenario.DECLARED).start()
    (tmp_path / "saved").write_bytes(paused.saved)
    source = """
        import sys, pathlib, ledger
        from tests.adapters import scenario
        from tests.adapters.frameworks import drivers
        script = [[(f"call-{number}", *call)] for number, call in enumerate(scenario.CALLS)]
        folder, ran = pathlib.Path(sys.argv[1]), []
        with ledger.Ledger(folder / "ledger.db", policy=ledger.Rules.load(scenario.policy_file(folder))) as opened:
            agent = getattr(drivers, sys.argv[2])(opened, scenario.functions(ran), script, tools=scenario.DECLARED)
            agent.resume((folder / "saved").read_bytes())
        print(*ran)
    """

    action_id = events(ledger, paused.run_id, "tool.escalated")[0].action_id
    approval = cli("approve", action_id, "--by", "on-call", "--db", tmp_path / "ledger.db")
    assert approval.returncode == 0, approval.stderr
    elsewhere = spawn(source, tmp_path, driver.__name__).communicate()[0].split()

    assert (ran, elsewhere) == (["read_note"], ["publish_note", "archive_note"])
    assert scenario.essence(projections.receipt(ledger, paused.run_id)) == scenario.reference(tmp_path)
    assert [event.said("by") for event in events(ledger, paused.run_id, "tool.approved")] == ["on-call"]


def test_resuming_twice_runs_no_body_twice(asking, ran):
    ledger, agent, paused, _, _ = asking

    for _ in range(2):
        assert agent.resume(paused.saved, True).saved is None
        assert sorted(agent.heard) == ["published c.txt", "the text of a.txt"]

    assert ran == ["read_note", "publish_note"]
    assert len(rows(ledger, paused.run_id)) == 2


def test_rivals_that_resume_at_once_run_the_body_once(asking, driver, ran):
    ledger, agent, paused, _, _ = asking
    rivals = [driver(ledger, scenario.functions(ran), agent.turns) for _ in range(3)]

    async def race():
        return await asyncio.gather(*(rival.aresume(paused.saved, True, "reviewer") for rival in rivals))

    assert [ended.saved for ended in asyncio.run(race())] == [None] * 3
    assert ran == ["read_note", "publish_note"]
    assert len(events(ledger, paused.run_id, "tool.approved")) == 1


def test_resuming_without_an_answer_stays_paused(asking, ran):
    ledger, agent, paused, _, _ = asking

    assert agent.resume(paused.saved).saved

    assert ran == ["read_note"]
    assert ledger._store.run(paused.run_id).finished is None
    assert len(events(ledger, paused.run_id, "tool.escalated")) == 1


@pytest.mark.parametrize("by", ["reviewer", None])
@pytest.mark.parametrize("approved_before", [False, True])
@pytest.mark.embedded("a server names the agent, not the person")
def test_a_rejection_in_the_framework_is_recorded(asking, ran, by, approved_before):
    ledger, agent, paused, action_id, _ = asking
    if approved_before:
        ledger.approve(action_id, by="on-call")

    ended = agent.resume(paused.saved, False, by)

    (denial,) = events(ledger, paused.run_id, "tool.denied")
    assert (denial.action_id, denial.reason, ended.saved, ran) == (action_id, "rejected", None, ["read_note"])
    assert denial.said("by").startswith(by or "unnamed, through")
    assert ledger._store.run(paused.run_id).finished.status == "completed"


@pytest.mark.parametrize("approved", [None, True])
def test_a_rejection_in_the_ledger_stands(asking, ran, approved):
    ledger, agent, paused, action_id, _ = asking
    ledger.reject(action_id, by="on-call", reason="not this week")

    assert agent.resume(paused.saved, approved).saved is None

    assert ran == ["read_note"]
    assert "Error (authorization_denied): not this week." in agent.heard


def test_an_approval_does_not_override_a_policy_that_now_denies(asking, ran):
    ledger, agent, paused, _, policy = asking
    policy.verdicts["publish_note"] = "deny"

    agent.resume(paused.saved, True, "reviewer")

    assert ran == ["read_note"]
    assert ("publish_note", "denied", "denied", "authorization_denied") in rows(ledger, paused.run_id)


@pytest.mark.embedded("a server refuses any answer from an agent")
def test_an_agent_cannot_approve_its_own_call(asking, ran):
    _, agent, paused, _, _ = asking

    if isinstance(agent, LangChainAsync):
        asked_again = agent.resume(paused.saved, True, scenario.AGENT)
        assert "cannot approve its calls" in asked_again.raw["__interrupt__"][0].value["problem"]
    else:
        with pytest.raises(IllegalTransitionError, match="cannot approve its calls"):
            agent.resume(paused.saved, True, scenario.AGENT)

    assert ran == ["read_note"]


def test_a_call_id_used_again_in_a_later_turn_is_a_new_call(driver, open_ledger, ran):
    ledger = open_ledger(policy=ByName(publish_note="ask"))
    agent = driver(ledger, scenario.functions(ran), [[PUBLISH], [PUBLISH]])

    # The OpenAI SDK itself forbids this within a run, so there the id comes again in the next run.
    again = agent.resume(agent.start().saved, True) if driver is not OpenAIAgents else None
    if again is None:
        agent.turns = [[PUBLISH]]
        agent.resume(agent.start().saved, True)
        again = agent.start()

    assert again.saved and ran == ["publish_note"]
    assert agent.resume(again.saved, True).saved is None
    assert ran == ["publish_note"] * 2


def test_the_policy_sees_the_input_that_the_tool_gets(driver, open_ledger, ran):
    def refund(amount: int, currency: str = "EUR") -> str:
        """Refund."""
        ran.append({"amount": amount, "currency": currency})
        return "done"

    policy = ByName()
    ledger = open_ledger(policy=policy)

    ended = driver(ledger, [refund], [[("1", "refund", {"amount": "250"})]]).start()

    assert ended.saved is None
    assert [policy.seen[-1].input] == ran == [{"amount": 250, "currency": "EUR"}]
    assert calls(ledger, ended.run_id)[0].started.said("input") == {"amount": "250"}


def test_an_invalid_input_has_a_row_and_the_model_can_try_again(driver, open_ledger, ran):
    ledger = open_ledger()

    ended = driver(ledger, scenario.functions(ran), [[("bad", "read_note", {"path": [1]})], [READ]]).start()

    assert rows(ledger, ended.run_id) == [
        ("read_note", None, "failed", "input_invalid"),
        ("read_note", "allowed", "succeeded", None),
    ]
    assert ran == ["read_note"]


def test_a_secret_reaches_the_tool_after_a_pause_but_not_the_store(driver, open_ledger, ran):
    def log_in(phrase: SecretStr) -> str:
        """Log in."""
        ran.append(phrase.get_secret_value())
        return "welcome"

    ledger = open_ledger(policy=ByName(log_in="ask"))
    agent = driver(ledger, [log_in], [[("1", "log_in", {"phrase": "open-sesame-4471"})]])

    agent.resume(agent.start().saved, True)

    assert ran == ["open-sesame-4471"]
    assert b"open-sesame" not in stored_bytes(ledger)


def test_a_value_without_a_json_form_is_still_a_success(driver, open_ledger):
    def tags():
        """List tags."""
        return {"urgent"}

    ledger = open_ledger()
    agent = driver(ledger, [tags], [[("1", "tags", {})]])

    assert rows(ledger, agent.start().run_id) == [("tags", "allowed", "succeeded", None)]
    assert "urgent" in agent.heard[0]


def test_a_map_that_names_no_key_keeps_the_registered_tools(driver, open_ledger):
    paid = []

    def pay(order: str) -> str:
        """Pay."""
        paid.append(order)
        return "paid"

    ledger = open_ledger(tool(pay, key="pay:{order}"))
    for call_id in "12":
        driver(ledger, [pay], [[(call_id, "pay", {"order": "A"})]], tools={"pay": {"timeout_ms": 5000}}).start()

    assert paid == ["A"]


def test_a_registered_tool_lends_its_declaration_and_timeout(driver, open_ledger):
    release = threading.Event()

    def wait(path: str) -> str:
        """Wait."""
        release.wait(60)
        return "late"

    declared = tool(wait, action_class="delete", surface="files", target="path", timeout_ms=20)
    ledger = open_ledger(declared, observers=[lambda event: event.type == "action.failed" and release.set()])
    agent = driver(ledger, [wait], [[("1", "wait", {"path": "x"})]])

    (call,) = calls(ledger, agent.start().run_id)

    assert (call.started.action_class, call.started.surface, call.started.said("targets")) == ("delete", "files", ["x"])
    assert call.ended.status == "timed_out"
    assert agent.heard[0].startswith("Error (timed_out): no result within 20 ms. It may have taken effect")


def test_runs_that_share_an_agent_do_not_mix(driver, open_ledger, ran):
    ledger = open_ledger(policy=ByName(publish_note="ask"))
    agent = driver(ledger, scenario.functions(ran), [[READ], [PUBLISH]])

    async def many():
        paused = await asyncio.gather(*(agent.astart(f"task {number}") for number in range(4)))
        await asyncio.gather(*(agent.aresume(each.saved, n % 2 == 0, f"user {n}") for n, each in enumerate(paused)))
        return paused

    for number, each in enumerate(asyncio.run(many())):
        receipt = projections.receipt(ledger, each.run_id)
        assert receipt.task.summary == f"task {number}"
        assert [row.status for row in receipt.tools] == ["succeeded", "denied" if number % 2 else "succeeded"]
    assert Counter(ran) == {"read_note": 4, "publish_note": 2}


def test_an_agent_that_a_tool_runs_gets_a_child_run(driver, open_ledger):
    ledger = open_ledger()
    helper = driver(ledger, scenario.functions([]), [[READ]], name="helper")

    def delegate() -> str:
        """Ask the helper."""
        return helper.start("Look").run_id

    ended = driver(ledger, [delegate], [[("1", "delegate", {})]]).start()

    (child,) = ledger._store.children(ended.run_id)
    assert ledger._store.run(child).started.parent_action_id == calls(ledger, ended.run_id)[0].id
    assert rows(ledger, child) == [("read_note", "allowed", "succeeded", None)]


@pytest.mark.embedded("the run is another agent's")
def test_a_lent_run_is_used_and_left_open(driver, open_ledger):
    ledger = open_ledger(policy=Grants({"nightly": ["read_note"]}))
    agent = driver(ledger, scenario.functions([]), [[READ]])

    with ledger.run(agent="nightly", subjects=["customer-7"]) as run:
        with using(run):
            assert {agent.start().run_id, agent.start().run_id} == {run.id}
        assert ledger._store.run(run.id).finished is None

    assert rows(ledger, run.id) == [("read_note", "allowed", "succeeded", None)] * 2


def test_a_prompt_does_not_keep_a_lent_runs_own_goal_from_counting(driver, open_ledger):
    ledger = open_ledger()
    agent = driver(ledger, scenario.functions([]), [[READ]])

    with ledger.run(agent=scenario.AGENT, task_key="k") as run, using(run):
        agent.start()
        run.goal("The note is read").achieved(score=1)

    (episode,) = projections.episodes(ledger)
    assert (episode.outcome, episode.score, projections.runs(ledger)[0].achieved) == ("achieved", 1, True)


def test_each_prompt_of_a_lent_run_is_one_goal(driver, open_ledger):
    ledger = open_ledger()
    agent = driver(ledger, scenario.functions([]), [[READ]])

    with ledger.run(agent=scenario.AGENT) as run, using(run):
        for prompt in ("First", "Second", "First"):
            agent.start(prompt)

    reasons = [ledger._store.latest(call.started.causes[0]) for call in calls(ledger, run.id)]
    goals = [ledger._store.latest(reason.causes[0]) for reason in reasons]
    assert [goal.said("summary") for goal in goals] == ["First", "Second", "First"]
    assert goals[0] == goals[2]


def test_without_a_policy_nothing_runs(driver, open_ledger, ran):
    agent = driver(open_ledger(policy=None), scenario.functions(ran), [[READ]])

    agent.start()

    assert (ran, agent.heard[0][:28]) == ([], "Error (authorization_denied)")


@pytest.mark.parametrize(
    ("tools", "complaint"),
    [
        (["read_note"], "must map each tool's name"),
        ({"read_note": "read"}, "options must be a mapping"),
        ({"read_note": {"clas": "read"}}, "'clas' is not one of action_class"),
        ({"read_note": {"action_class": "look"}}, "action_class must be one of"),
    ],
)
def test_a_bad_declaration_is_refused_at_once(driver, open_ledger, tools, complaint):
    with pytest.raises(ConfigurationError, match=complaint):
        driver(open_ledger(), [], [], tools=tools)


@pytest.mark.parametrize("location", ["served"], indirect=True)
def test_behind_a_server_only_a_persons_token_lets_a_paused_call_go_on(asking, ran):
    ledger, agent, paused, _, _ = asking
    del ledger._gate.approve  # As a real client has it.

    with pytest.raises(Exception, match="a person must first run `ledger approve") as refused:
        agent.resume(paused.saved, True)
    assert ran == ["read_note"]
    ledger.approve(re.search(r"ledger approve (\S+)", str(refused.value))[1], by="on-call")

    assert agent.resume(paused.saved).saved is None
    assert ran == ["read_note", "publish_note"]


@pytest.mark.parametrize("location", ["served"], indirect=True)
def test_a_run_that_paused_behind_a_server_does_not_go_on_without_it(asking, driver, ran, location):
    _, _, paused, _, _ = asking

    with Ledger(location, policy=AllowAll()) as embedded, pytest.raises(Exception, match="began through a server"):
        driver(embedded, scenario.functions(ran), [], tools=scenario.DECLARED).resume(paused.saved, True)

    assert ran == ["read_note"]
