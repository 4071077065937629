"""What the end of a turn records of the agent's own log."""

import json
import time

import pytest

from ledger import Ledger, import_logs
from ledger._importers import sifting
from tests.importers.samples import entry, result, use
from tests.importers.test_conversations import STORY, USED, reply, runs, spoken, transcript, used


def write(agent, records):
    path = agent.folder / "t.jsonl"
    path.write_text("".join(json.dumps({**one, "sessionId": "s-1"}, separators=(",", ":")) + "\n" for one in records))
    return str(path)


def stop(agent, records, answer="It is fixed", event="Stop"):
    done = agent.send(event, transcript_path=write(agent, records), last_assistant_message=answer)
    assert (done.code, done.err) == (0, "")


def turn(agent, logged=None):
    call = {"tool_name": "Read", "tool_input": {}, "tool_use_id": "1"}
    agent.send("UserPromptSubmit", prompt="Fix it")
    agent.send("PreToolUse", **call)
    agent.send("PostToolUse", **call, tool_response="ok")
    stop(agent, transcript()[:logged])


def recorded(agent):
    with Ledger(agent.db, seal=False) as ledger:
        (run,) = runs(ledger)
        return run


def test_a_turn_records_its_messages_where_they_were_said_with_its_usage_and_details(agent):
    turn(agent)

    stop(agent, transcript())

    run = recorded(agent)
    assert (spoken(run), used(run)) == (STORY, USED)
    assert run.details == {"cwd": "/app", "branch": "main", "outside_id": "s-1"}
    assert [message.calls for message in run.messages] == [None, ("1",), None]


def test_an_answer_that_the_log_lacks_so_far_is_recorded_once_and_an_equal_one_again(agent):
    turn(agent, logged=5)
    assert spoken(recorded(agent)) == STORY

    agent.send("UserPromptSubmit", prompt="Sure?")
    stop(agent, later := [*transcript(), entry("user", "Sure?", "u2")])
    stop(agent, [*later, reply(3, {"type": "text", "text": "It is fixed"})], None, "SessionEnd")

    run = recorded(agent)
    assert (spoken(run), len(run.usage)) == ([*STORY, ("user", "Sure?"), ("assistant", "It is fixed")], 4)


def test_an_answer_follows_a_call_that_the_log_has_under_another_id(agent):
    agent.send("UserPromptSubmit", prompt="Fix it")
    agent.send("PreToolUse", tool_name="Read", tool_input={}, tool_use_id="other")

    stop(agent, transcript())

    assert spoken(recorded(agent)) == STORY


def crossed_calls(agent, monkeypatch):
    """The log of two parallel calls, which the hooks have recorded the other way round."""
    agent.send("UserPromptSubmit", prompt="Fix it")
    agent.send("PreToolUse", tool_name="Read", tool_input={}, tool_use_id="2")
    with monkeypatch.context() as patch:  # This hook was the first to make its id, and the last to commit.
        patch.setattr(time, "time", lambda now=time.time: now() - 60)
        agent.send("PreToolUse", tool_name="Read", tool_input={}, tool_use_id="1")
    log = transcript()
    log[4:4] = reply(1, use("2", "Read")["message"]["content"][0], 10), result("2", "ok")
    return log


def test_an_answer_follows_all_parallel_calls(agent, monkeypatch):
    stop(agent, crossed_calls(agent, monkeypatch))

    assert spoken(recorded(agent))[-3:] == ["Read", "Read", STORY[-1]]


def test_an_imported_answer_follows_all_parallel_calls(agent, monkeypatch):
    log = write(agent, crossed_calls(agent, monkeypatch))

    with Ledger(agent.db, seal=False) as ledger:
        import_logs(ledger, log)

    assert spoken(recorded(agent))[-3:] == ["Read", "Read", STORY[-1]]


def test_a_turn_that_is_longer_than_the_first_look_is_read_whole(agent):
    turn(agent)
    agent.send("UserPromptSubmit", prompt="More")
    texts = [f"{number} " + "long " * 4000 for number in range(3, 9)]

    replies = [reply(number, {"type": "text", "text": text}) for number, text in enumerate(texts, 3)]
    stop(agent, [*transcript(), entry("user", "More", "u2"), *replies], texts[-1])

    assert spoken(recorded(agent)) == [*STORY, ("user", "More"), *(("assistant", text) for text in texts)]


def test_what_is_read_at_a_turns_end_does_not_grow_with_the_session(agent, monkeypatch):
    earlier = [reply(number, {"type": "text", "text": "long " * 4000}) for number in range(3, 40)]
    agent.send("UserPromptSubmit", prompt="Go")
    stop(agent, earlier, None)
    sizes, tail = [], sifting.tail
    monkeypatch.setattr(sifting, "tail", lambda path, size, *end: sizes.append(size) or tail(path, size, *end))

    stop(agent, [*earlier, *transcript()])

    assert (sizes, spoken(recorded(agent))[-1]) == ([sifting.TAILS[0]], STORY[-1])


def test_with_no_messages_the_usage_is_still_recorded(agent):
    agent.flags.append("--no-messages")

    turn(agent)

    run = recorded(agent)
    assert (run.messages, used(run)) == ([], USED)


def test_the_log_does_not_bring_back_what_was_erased_in_mid_turn(agent):
    agent.send("UserPromptSubmit", prompt="Fix it")
    with Ledger(agent.db, seal=False) as ledger:
        ledger.erase(run_id=runs(ledger)[0].id, by="ann", reason="asked")

    stop(agent, transcript())

    run = recorded(agent)
    assert (run.messages, run.details, used(run)) == ([], {}, USED)


@pytest.mark.parametrize(("logged", "flags"), [(None, []), (5, []), (4, []), (None, ["--no-messages"])])
def test_an_import_adds_only_what_the_hooks_lack(agent, logged, flags):
    agent.flags += flags
    turn(agent, logged)

    with Ledger(agent.db, seal=False) as ledger:
        import_logs(ledger, log := write(agent, transcript()))

        assert import_logs(ledger, log, complete=True).events == 0
    run = recorded(agent)
    assert (spoken(run), used(run), len(run.messages)) == (STORY, USED, 3)
