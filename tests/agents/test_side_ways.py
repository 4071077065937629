"""Calls that start or end otherwise than with a hook before and a hook after."""

import pytest

from tests.agents.programs import call, kinds, patch, step
from tests.agents.record import DENIED, DONE

pytestmark = pytest.mark.timeout(900)

POLICY = """
[[rule]]
id = "anything"
decision = "allow"
tools = ["*"]

[[rule]]
id = "forbidden"
decision = "deny"
tools = ["Bash"]
commands = ["touch forbidden*"]

[[rule]]
id = "secrets"
decision = "deny"
tools = ["apply_patch"]
under = ["secrets"]
"""
PROMPT, CHILD, LATE = "Do the chores", "Work on the side", "sleep 1 && ls missing"
claude_code = pytest.mark.parametrize("session", ["claude-code"], indirect=True)
codex = pytest.mark.parametrize("session", ["codex", "codex-gpt-5.5", "codex+server"], indirect=True)


def side_ways(program):
    program.set_up(POLICY)
    steps = _of_claude_code(program) if program.VENDOR == "claude-code" else _of_codex(program)
    children = {CHILD: [step(program.shell("touch by-child"))]}
    program.prompt(PROMPT, *program.background(LATE), *steps, children=children)


def _of_claude_code(program):
    program.allowed = program.allowed.replace("Write", "")
    for name in ("allowed", "forbidden"):
        about = f"---\nname: {name}\ndescription: A chore.\nallowed-tools: Bash\n---\n"
        program.write(f".claude/skills/{name}/SKILL.md", f"{about}It says: !`touch {name}-inline`\n")
    return [
        *(step(call("Skill", {"skill": name})) for name in ("allowed", "forbidden")),
        step(program.create("refused.txt")),
        step(call("Agent", {"description": "Help out", "prompt": CHILD})),
        step(program.shell("sleep 1"), until="<status>completed</status>"),
    ]


def _of_codex(program):
    typed = (f"apply_patch <<'END'\n{patch(path)}END" for path in ("src/typed.txt", "secrets/typed.txt"))
    return [step(program.shell(command)) for command in typed]


def left_behind(program):
    """The sub-agent stops while its command runs, and is woken when that ends."""
    program.set_up(POLICY)
    launch = step(call("Agent", {"description": "Help out", "prompt": CHILD}))
    command = step(call("Bash", {"command": f"sleep 4 && {LATE}", "run_in_background": True}))
    program.prompt(PROMPT, launch, step(program.shell("sleep 1"), until='" finished<'), children={CHILD: [command]})


@pytest.fixture(scope="module", params=kinds("codex"))
def session(request, play):
    return play(side_ways, request.param)


@pytest.mark.parametrize("source", ["hooked", "imported", "completed"])
def test_a_background_command_gets_its_later_end(session, source):
    assert getattr(session, source).statuses(LATE) == ["failed"]


@pytest.mark.parametrize("source", ["hooked", "imported", "completed"])
def test_a_sub_agents_background_command_gets_its_later_end(play, source):
    assert getattr(play(left_behind, "claude-code"), source).statuses(LATE) == ["failed"]


def test_a_notice_of_a_later_end_is_no_goal(session):
    assert [goal for goal in session.completed.goals.values() if goal != CHILD] == [PROMPT]


def test_no_call_is_left_without_an_end(session):
    assert [(call.name, call.target) for call in session.hooked.calls if call.status in ("running", "unknown")] == []


def test_importing_the_session_adds_no_call(session):
    assert [call.target for call in session.completed.calls] == [call.target for call in session.hooked.calls]


@claude_code
def test_a_skills_inline_command_is_judged(session):
    assert (session.made("allowed-inline"), session.made("forbidden-inline")) == (1, 0)
    assert [call.decision for call in session.hooked.of("allowed-inline")] == ["allowed"]
    assert session.hooked.ends("forbidden-inline") == [DENIED]


@claude_code
@pytest.mark.parametrize("source", ["hooked", "imported"])
def test_a_call_that_the_agents_own_permissions_refuse_is_denied(session, source):
    assert (session.made("refused.txt"), getattr(session, source).ends("refused.txt")) == (0, [DENIED])


@claude_code
def test_a_background_agent_ends_after_its_own_calls(session):
    record = session.hooked
    (launch,), (inner,) = [call for call in record.calls if call.name == "Agent"], record.of("by-child")

    ended = [event.originator_id for event in record.events if event.type == "action.completed"]

    assert launch.status == inner.status == "succeeded"
    assert ended.index(inner.action_id) < ended.index(launch.action_id)


@codex
def test_a_patch_that_is_typed_as_a_command_is_judged_by_its_files(session):
    assert (session.made("src/typed.txt"), session.made("secrets/*")) == (1, 0)
    assert (session.hooked.ends("src/typed.txt"), session.hooked.ends("secrets/typed.txt")) == ([DONE], [DENIED])
