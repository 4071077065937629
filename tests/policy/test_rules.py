import codecs
import itertools
import threading

import pytest

from ledger import ConfigurationError, Decision, Grants, Rules, tool
from ledger._policy.authority import Authority
from ledger._policy.rules import trusts
from tests.policy.files import ALLOW_ALL, load, request, rule, verdict
from tests.support import spawn


@tool(action_class="read")
def look() -> str:
    return "seen"


@pytest.mark.parametrize("order", list(itertools.permutations(["allow", "ask", "deny"])))
def test_deny_beats_ask_and_ask_beats_allow_in_any_order(tmp_path, order):
    tools = {"allow": '["a", "b", "c"]', "ask": '["b", "c"]', "deny": '["c"]'}
    rules = load(tmp_path, *(rule(decision, f"tools = {tools[decision]}") for decision in order))

    decisions = [rules.decide(request(tool_id=name)) for name in "abcd"]

    assert [(one.verdict, one.reason, one.rule) for one in decisions] == [
        ("allow", "rule_allowed", "allow"),
        ("ask", "approval_required", "ask"),
        ("deny", "rule_denied", "deny"),
        ("deny", "no_matching_rule", None),
    ]


@pytest.mark.parametrize(
    "other",
    [{"agent": "Coder-1"}, {"tool_id": "a.git.log"}, {"action_class": "write"}, {"surface": None}, {"server": "x"}],
)
def test_all_conditions_of_a_rule_must_hold(tmp_path, other):
    body = 'agents = ["coder-?"]\ntools = ["git.*"]\nclasses = ["read"]\nsurfaces = ["vcs"]\nservers = ["git"]'
    rules = load(tmp_path, rule("allow", body))
    call = {"agent": "coder-1", "tool_id": "git.log", "action_class": "read", "surface": "vcs", "server": "git"}

    assert verdict(rules, **call) == "allow"
    assert verdict(rules, **{**call, **other}) == "deny"


def test_an_empty_file_denies_and_trusts_nothing(tmp_path):
    rules = load(tmp_path, "")

    assert (verdict(rules), trusts(rules, "git")) == ("deny", False)


def test_rules_come_only_from_load():
    with pytest.raises(ConfigurationError, match=r"call Rules\.load"):
        Rules("policy.toml")


def test_a_policy_that_judges_one_target_cannot_pass_a_call_with_several():
    class Sources:
        def decide(self, request):
            return Decision.allow() if request.target.startswith("src/") else Decision.deny()

    one, two = (Authority(Sources()).decide(request(*targets)) for targets in (["src/a"], ["src/a", "/etc/b"]))

    assert (one.verdict, two.verdict) == ("allow", "deny")
    assert "judge each of request.targets" in two.message


def test_only_listed_servers_are_trusted(tmp_path):
    rules = load(tmp_path, 'trusted_servers = ["git", "corp-*"]')

    assert [trusts(rules, name) for name in ("git", "corp-db", "github", None)] == [True, True, False, False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (rule("allow", 'tool = ["x"]'), "policy.toml:4: rule 'allow': unknown key 'tool'; did you mean 'tools'?"),
        ('[[rules]]\nid = "a"', "policy.toml:1: unknown key 'rules'; did you mean 'rule'?"),
        (rule("alow"), "policy.toml:3: rule 'alow': unknown decision 'alow'; did you mean 'allow'?"),
        (rule("allow") * 2, "policy.toml:5: rule 'allow': duplicate id, first used at"),
        (rule("allow", 'classes = ["reed"]'), "did you mean 'read'?"),
        (rule("allow", 'tools = "x"'), "write tools = ['x']"),
        (rule("deny", "tools = []"), "tools is empty"),
        (rule("deny", "under = [1]"), "list of non-empty texts"),
        (rule("deny", 'under = ["secrets/**"]'), "policy.toml:4: rule 'deny': 'secrets/**' is a glob"),
        (rule("deny", 'under = ["/home/an?/.ssh"]'), "is a glob"),
        (rule("deny", 'under = ["/home/{ana,bo}/.ssh"]'), "is a glob"),
        (rule("deny", 'under = ["$HOME/.ssh"]'), "expands no variable"),
        (rule("deny", 'under = ["/home/${USER}/.ssh"]'), "expands no variable"),
        (rule("deny", 'under = ["~no-such-user/.ssh"]'), "home folder that is not known"),
        (rule("allow", "max_calls = 3"), "move it above the first [[rule]]"),
        (rule("allow", 'when = "input.a <="'), "policy.toml:4: rule 'allow': `when` is not valid CEL"),
        (rule("allow", 'when = "inptu.a < 1"'), "did you mean 'input'?"),
        (rule("allow", 'when = "amount < 1"'), "did you mean 'input.amount'?"),
        (rule("allow", 'when = "agent.startswith(agent)"'), "did you mean 'startsWith'?"),
        (rule("allow", """when = 'agent.matches("(")'"""), "not a valid regular expression"),
        (rule("allow", 'when = "[1].all(input, true)"'), "loop variable"),
        (rule("allow", f'when = "{"(" * 5000}true{")" * 5000}"'), "too deeply nested"),
        (rule("allow", f'when = "{"1 + " * 5000}1 > 0"'), "too long"),
        ("max_calls =\u00a05", r"at '\xa05'"),
        (rule("allow", "when = true"), "when must be text"),
        (rule("allow", 'commands = ["a && b"]'), "is not one command"),
        (rule("allow", 'commands = [" "]'), "blank"),
        ('[[rule]]\ndecision = "allow"', "policy.toml:1: rule 1: it has no id"),
        ('[[rule]]\nid = "a"', "it has no decision"),
        ('[rule]\nid = "a"', "double brackets"),
        ('id = "a"', "put a [[rule]] line above it"),
        ("max_calls = true", "max_calls must be a positive integer"),
        ("timeout_ms = 0", "timeout_ms must be a positive integer"),
        ("[tool_timeouts_ms]\nrefund = 1.5", "the timeout of 'refund'"),
        ('confine_children = "no"', "true or false"),
        ("\n[[rule]\n", "line 2"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_file_is_refused_with_its_place_and_a_fix(tmp_path, text, expected):
    with pytest.raises(ConfigurationError) as refusal:
        load(tmp_path, text)

    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
def test_a_file_saved_on_windows_is_the_same_policy(tmp_path, mark, encoding):
    text = rule("allow", 'agents = ["zoë"]')
    (tmp_path / "windows.toml").write_bytes(mark + text.replace("\n", "\r\n").encode(encoding))

    rules = Rules.load(tmp_path / "windows.toml")

    assert (verdict(rules, agent="zoë"), rules.text) == ("allow", text)


def test_a_file_that_is_missing_or_not_unicode_is_refused(tmp_path):
    (tmp_path / "old.toml").write_bytes("\n# café".encode("cp1252"))

    with pytest.raises(ConfigurationError, match=r"old\.toml:2: this is not UTF-8"):
        Rules.load(tmp_path / "old.toml")
    with pytest.raises(ConfigurationError, match="No such file"):
        Rules.load(tmp_path / "none.toml")


def test_limits_travel_on_the_decision(tmp_path):
    limits = 'timeout_ms = 50\nmax_calls = 3\napproval_ttl_ms = 9\n[tool_timeouts_ms]\n"b*" = 900\nbuild = 700\n'
    rules = load(tmp_path, limits, ALLOW_ALL)

    decisions = [rules.decide(request(tool_id=name)) for name in ("look", "bake", "build")]

    assert [one.timeout_ms for one in decisions] == [50, 900, 700]
    assert {(one.max_calls, one.approval_ttl_ms) for one in decisions} == {(3, 9)}


def test_the_files_timeout_stops_a_call(tmp_path, open_ledger):
    release = threading.Event()
    hang = tool(id="hang")(lambda: release.wait(60))
    run = open_ledger(hang, policy=load(tmp_path, "timeout_ms = 20\n", ALLOW_ALL)).run(agent="a")

    assert run.execute("hang", {}).status == "timed_out"
    release.set()


def test_the_cap_holds_across_ledgers_on_one_store(tmp_path, open_ledger):
    rules = load(tmp_path, "max_calls = 2\n", ALLOW_ALL)
    first = open_ledger(look, policy=rules).run(agent="a")
    second = open_ledger(look, policy=rules).attach(first.id)

    assert [run.execute("look", {}).status for run in (first, second, first)] == ["succeeded", "succeeded", "denied"]


def test_a_file_composes_with_another_policy(tmp_path, open_ledger):
    ledger = open_ledger(look, policy=[load(tmp_path, rule("ask")), Grants({"a": ["look"]})])

    assert [ledger.run(agent=name).execute("look", {}).status for name in "ab"] == ["pending", "denied"]


@pytest.mark.parametrize(
    ("confine", "top", "status"),
    [
        ("true", "guest", "denied"),
        ("true", "intern", "pending"),
        ("true", "admin", "succeeded"),
        ("false", "guest", "succeeded"),
    ],
)
def test_a_confined_child_may_do_only_what_every_ancestor_may(tmp_path, open_ledger, confine, top, status):
    parts = rule("allow", 'agents = ["admin"]'), rule("ask", 'agents = ["intern"]')
    ledger = open_ledger(look, policy=load(tmp_path, f"confine_children = {confine}\n", *parts))
    grandchild = ledger.run(agent="admin", parent=ledger.run(agent="admin", parent=ledger.run(agent=top)))

    assert grandchild.execute("look", {}).status == status


def test_each_parser_is_imported_only_when_a_rule_needs_it(tmp_path):
    load(tmp_path, rule("allow", 'when = "1 < 2"'), rule("deny", 'tools = ["sh"]\ncommands = ["rm *"]'))
    (tmp_path / "plain.toml").write_text(rule("allow", 'tools = ["*"]\nunder = ["/"]'))
    program = """
        import sys
        from ledger import PolicyRequest, Rules
        for name in sys.argv[1:]:
            Rules.load(name).decide(PolicyRequest(agent="a", tool_id="t", input={}, targets=("x",)))
            print(sorted({"cel", "cel.cel", "tree_sitter", "prompt_toolkit"} & sys.modules.keys()))
        import cel
        print(cel.evaluate("1 + 1"))
    """

    output, _ = spawn(program, tmp_path / "plain.toml", tmp_path / "policy.toml").communicate()

    assert output.splitlines() == ["[]", "['cel.cel']", "2"]
