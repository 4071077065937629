import json
import shlex
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import Grants, Ledger, Rules, tool
from projections._policy.explanation import explain_recorded
from projections._policy.replay import replay
from projections._policy.suggestion import suggest
from tests.policy.files import ALLOW_ALL, load, rule, verdict
from tests.support import CORPUS, AllowAll, cli, needs_corpus


@tool
def refund(amount: int, password: str = ""):
    return "paid"


@tool(surface="files", target="path")
def write(path: str):
    return "written"


@tool(action_class="execute", surface="shell", target="command")
def shell(command: str):
    return "not really run"


SMALL = rule("allow", 'tools = ["refund"]\nwhen = "input.amount <= 100"', id="small")


def refunds(ledger, *amounts, **more):
    with ledger.run(agent="support") as run:
        return run, [run.execute("refund", {"amount": amount, **more}).action_id for amount in amounts]


def counts(report):
    return report.unchanged, report.changed, report.undecidable


def test_replay_lists_what_would_change_and_writes_nothing(tmp_path, open_ledger):
    ledger = open_ledger(refund, policy=load(tmp_path, SMALL))
    _, ids = refunds(ledger, 5, 50, 500, "not a number")
    head = ledger._store.head()
    other = load(tmp_path, ALLOW_ALL, rule("ask", 'when = "input.amount == 50"'), rule("deny", 'tools = ["x"]'))

    report = replay(ledger, other)

    assert [(row.action_id, row.recorded, row.would, row.rule) for row in report.changes] == [
        (ids[1], "allow", "ask", "ask"),
        (ids[2], "deny", "allow", "all"),
    ]
    assert (counts(report), report.unused_rules, ledger._store.head()) == ((1, 2, 0), ["deny"], head)
    assert replay(ledger, other, agent="nobody").calls == replay(ledger, other, until="2000").calls == 0


def test_the_policy_that_decided_replays_without_a_change(tmp_path, open_ledger):
    parts = rule("allow", 'agents = ["support"]'), rule("ask", 'when = "input.amount > 100"')
    rules = load(tmp_path, "max_calls = 3\nconfine_children = true\n", *parts)
    ledger = open_ledger(refund, policy=rules)
    run = ledger.run(agent="support")
    asked = run.execute("refund", {"amount": 500}, idempotency_key="k")
    ledger.approve(asked.action_id, by="ops")
    ledger.resume(asked.action_id)
    again = run.execute("refund", {"amount": 500}, idempotency_key="k")
    statuses = [run.execute("refund", {"amount": amount}).status for amount in (700, 1, 2, 3)]
    child = ledger.run(agent="support", parent=ledger.run(agent="guest")).execute("refund", {"amount": 1})

    assert (again.replayed, child.status, statuses) == (True, "denied", ["pending", "succeeded", "succeeded", "denied"])
    assert counts(replay(ledger, rules)) == (7, 0, 0)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (ALLOW_ALL, (2, 0, 0)),
        (SMALL, (1, 0, 1)),
        (rule("allow", """when = 'input.password != "x"'"""), (0, 0, 2)),
        (rule("allow", 'when = "size(input) > 0"'), (0, 0, 2)),
        (SMALL + ALLOW_ALL, (2, 0, 0)),
        (SMALL + rule("deny"), (0, 2, 0)),
        (ALLOW_ALL + rule("deny", 'under = ["/etc"]'), (0, 1, 1)),
    ],
    ids=range(7),
)
def test_erased_or_redacted_input_is_undecidable_only_where_it_matters(tmp_path, open_ledger, policy, expected):
    ledger = open_ledger(refund)
    refunds(ledger, 5, password="fake-password")
    ledger.erase(run_id=refunds(ledger, 5)[0].id, reason="asked")

    assert counts(replay(ledger, load(tmp_path, policy))) == expected


def test_a_relative_target_needs_its_working_folder(tmp_path, open_ledger):
    ledger, rules = open_ledger(tool(target="path")(write.function)), load(tmp_path, rule("allow", 'under = ["share"]'))
    ledger.run(agent="a").execute("write", {"path": "share/x"})

    assert counts(replay(ledger, rules)) == (0, 0, 1)
    assert counts(replay(ledger, rules, cwd=str(tmp_path))) == (1, 0, 0)
    assert counts(replay(ledger, rules, cwd="/elsewhere")) == (0, 1, 0)


def test_a_files_tool_has_its_working_folder_on_record(tmp_path, open_ledger, monkeypatch):
    ledger, rules = open_ledger(write), load(tmp_path, rule("allow", 'under = ["share"]'))
    with monkeypatch.context() as there:
        there.chdir(tmp_path)
        ledger.run(agent="a").execute("write", {"path": "share/x"})

    assert counts(replay(ledger, rules)) == (1, 0, 0)


def test_a_past_decision_is_explained_after_its_file_is_gone(tmp_path, open_ledger):
    rules = load(tmp_path, ALLOW_ALL, rule("deny", 'under = ["private"]'))
    ledger = open_ledger(write, policy=[rules, Grants({"a": ["write"]}), AllowAll()])
    result = ledger.run(agent="a").execute("write", {"path": str(tmp_path / "private/x")})
    (tmp_path / "policy.toml").unlink()

    past = explain_recorded(ledger, result.action_id)

    assert [(one.verdict, one.rule) for one in past.decisions] == [("deny", "deny")]
    assert [(one.verdict, one.rule) for one in past.policies] == [("deny", "deny"), ("allow", None), (None, None)]
    assert past.policies[0].text == rules.text


def test_a_suggestion_allows_what_ran_and_not_what_was_refused(tmp_path, open_ledger):
    rest = rule("allow", 'tools = ["write", "shell"]') + rule("deny", 'tools = ["write"]\nunder = ["/srv/app/.env"]')
    ledger = open_ledger(refund, write, shell, policy=load(tmp_path, SMALL, rest))
    refunds(ledger, 5, 80, 500)
    run = ledger.run(agent="coder")
    for path in ("/srv/app/main.py", "/srv/app/.env", "/srv/docs/a.md", "/srv/docs/deep/b.md", "relative.txt"):
        run.execute("write", {"path": path})
    for command in ("git status && ls '*'", "rm *.pyc", "make > log"):
        run.execute("shell", {"command": command})

    rules = load(tmp_path, suggest(ledger))

    assert counts(replay(ledger, rules, cwd="/")) == (11, 0, 0)
    assert [verdict(rules, text, tool_id="shell") for text in ("git status", "rm *.pyc")] == ["allow"] * 2
    assert {verdict(rules, text, tool_id="shell") for text in ("ls x", "rm -r / x.pyc", "make", "git")} == {"deny"}
    assert [verdict(rules, path, tool_id="write") for path in ("/srv/docs/c.md", "/srv/c.md")] == ["allow", "deny"]
    assert verdict(rules, tool_id="refund", input={"amount": 5}) == "deny"
    assert {one["agents"][0] for one in tomllib.loads(suggest(ledger, agent="support"))["rule"]} == {"support"}


def test_a_suggestion_says_what_it_cannot_cover_or_keep_out(tmp_path, open_ledger):
    ledger = open_ledger(refund, shell, policy=load(tmp_path, "max_calls = 1\n", ALLOW_ALL))
    refunds(ledger, 5, 5)
    with ledger.run(agent="coder") as run:
        run.execute("shell", {"command": "ls"})
    ledger.erase(run_id=run.id, reason="asked")

    text = suggest(ledger)

    assert "erased or redacted, and not listed: 1\n" in text
    assert "Refused calls that this would allow: 1\n" in text


def test_a_suggestion_of_many_verbatim_targets_loads(tmp_path, sqlite_path):
    with Ledger(sqlite_path, tools=[shell], policy=AllowAll()) as ledger, ledger.run(agent="a") as run:
        for number in range(300):
            run.execute("shell", {"command": f"make > {number}"})

    assert counts(replay(sqlite_path, load(tmp_path, suggest(sqlite_path)))) == (300, 0, 0)


AWKWARD = st.lists(st.sampled_from([*"a*?[]!'\"\\\n\r\t\0#=$; é\u202e\x1b\x7f😀\U000e0001", "'''"]), max_size=6).map(
    "".join
)


@settings(max_examples=60)
@given(name=AWKWARD, texts=st.lists(AWKWARD, min_size=1, max_size=3))
def test_a_suggestion_quotes_whatever_was_recorded(tmp_path_factory, name, texts):
    folder = tmp_path_factory.mktemp("suggest")
    with Ledger(folder / "l.db", tools=[write, shell], policy=AllowAll(), seal=False) as ledger:
        run = ledger.run(agent=f"a{name}")
        for text in texts:
            run.execute("write", {"path": f"/srv/x/{text}/f"})
            run.execute("shell", {"command": f"echo {shlex.quote(text)}"})
            run.execute("shell", {"command": text})
        text = suggest(ledger)
        rules = load(folder, text)

        assert counts(replay(ledger, rules)) == (3 * len(texts), 0, 0)
        assert text.replace("\n", "").isprintable()
        agent = ledger._store.run(run.id).started.agent
        command = f"echo {shlex.quote(texts[0])}"
        assert verdict(rules, command, tool_id="shell", agent=agent.replace("*", "b").replace("?", "b")) == (
            "deny" if set(agent) & set("*?") else "allow"
        )
        assert verdict(rules, "echo other", tool_id="shell", agent=agent) == "deny"


def test_a_target_that_is_a_glob_is_suggested_as_written(tmp_path, sqlite_path):
    with Ledger(sqlite_path, tools=[write], policy=AllowAll()) as ledger, ledger.run(agent="coder") as run:
        run.execute("write", {"path": "/srv/app/**/*.py"})

    rules = load(tmp_path, suggest(sqlite_path))

    assert [verdict(rules, path, tool_id="write") for path in ("/srv/app/**/*.py", "/srv/app/a")] == ["allow", "deny"]


def test_imported_calls_are_history_too(tmp_path, sqlite_path):
    call = {"id": "1", "type": "function", "function": {"name": "bash", "arguments": '{"command": "ls -l"}'}}
    chat = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]
    (tmp_path / "chat.json").write_text(json.dumps([{"role": "user", "content": "look"}, *chat]))
    assert cli("import", tmp_path / "chat.json", "--db", sqlite_path).returncode == 0

    (change,) = replay(sqlite_path, load(tmp_path, "")).changes

    assert (change.recorded, change.by_policy, change.would) == ("allow", False, "deny")
    assert 'commands = ["ls -l"]' in suggest(sqlite_path)


@needs_corpus
def test_a_suggestion_from_real_transcripts_stops_none_of_their_calls(tmp_path, sqlite_path):
    cli("import", CORPUS / "claude-code", CORPUS / "codex", "--db", sqlite_path)
    (tmp_path / "suggested.toml").write_text(suggest(sqlite_path))

    report = replay(sqlite_path, Rules.load(tmp_path / "suggested.toml"))

    assert report.unchanged > 50
    assert [row for row in report.changes if row.recorded == "allow"] == []
