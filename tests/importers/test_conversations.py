"""The messages, usage and details of imported runs."""

import gzip
import json
from pathlib import Path

import pytest

from ledger import ConfigurationError, Ledger, import_logs
from ledger._domain.action import Action
from projections._history.conversation import closing_answer, conversation
from projections._history.fold import fold
from tests.importers import frozen, samples
from tests.importers.samples import entry, events, result, save, span, use

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3
LONG = "0199aaaa-bbbb-7ccc-8ddd-00000000000"


def runs(ledger):
    return list(fold(ledger._store.read(content=True)).values())


def spoken(history):
    return [
        one.started.tool_id if isinstance(one, Action) else ("thinking" if one.thinking else one.role, one.text)
        for one in conversation(history)
    ]


def used(history):
    return [(one.model, one.tokens, one.duration_us) for one in history.usage.values()]


def reply(number, block, output=1, **more):
    record = entry("assistant", [block], f"a{number}{output}", cwd="/app", gitBranch="main", **more)
    usage = {"input_tokens": 3, "output_tokens": output, "cache_read_input_tokens": 50}
    usage |= {"cache_creation_input_tokens": 7, "cache_creation": {"ephemeral_1h_input_tokens": 5}}
    record["message"] |= {"id": f"msg_{LONG}{number}", "model": "claude-x", "usage": usage}
    return record


def transcript(**more):
    return [
        entry("user", "Fix it", "u", **more),
        reply(1, {"type": "thinking", "thinking": f"Try {SECRET}"}, **more),
        reply(1, {"type": "text", "text": "I will look"}, 2, **more),
        reply(1, use("1", "Read")["message"]["content"][0], 9, **more),
        result("1", "ok", **more),
        reply(2, {"type": "text", "text": "It is fixed"}, 4, **more),
        {"type": "system", "subtype": "turn_duration", "durationMs": 1500, "uuid": LONG, "sessionId": "s"},
    ]


STORY = [("user", "Fix it"), ("thinking", "Try [REDACTED]"), ("assistant", "I will look"), "Read"]
STORY += [("assistant", "It is fixed")]
USED = [("claude-x", (3, 9, 50, 7, 5), None), ("claude-x", (3, 4, 50, 7, 5), None), (None, None, 1_500_000)]


def test_a_transcript_keeps_its_messages_in_order_and_each_text_once(ledger, log):
    import_logs(ledger, save(log, transcript()))

    (run,) = runs(ledger)
    assert (spoken(run), used(run)) == (STORY, USED)
    assert run.details == {"cwd": "/app", "branch": "main", "outside_id": "s"}
    assert [call.started.tool_id for call in conversation(run)[2].calls] == ["Read"]
    assert [message.said("text") for message in run.messages] == [None, None, "It is fixed"]


def test_a_log_that_grows_tells_each_once_and_the_fullest_count_wins(ledger, log):
    for length in (*range(1, 8), 2):
        import_logs(ledger, save(log, transcript()[:length]))

    (run,) = runs(ledger)
    assert (spoken(run), used(run)) == (STORY, USED)
    assert len(conversation(run)[2].calls) == 1


@pytest.mark.parametrize("fork", [{"forkedFrom": {"sessionId": "s"}}, {}])
def test_a_copy_in_another_session_repeats_no_message_and_no_response(ledger, log, fork):
    import_logs(ledger, save(log, transcript()))

    import_logs(ledger, save(log, [*transcript(sessionId="t", **fork), reply(3, {"text": "More"}, sessionId="t")]))

    copy = runs(ledger)[1]
    assert ([message.said("text") for message in copy.messages], len(copy.usage)) == (["More"], 1)


def test_a_short_id_is_a_response_of_its_own_in_each_session(ledger, log):
    for session in "st":
        record = reply(1, {"text": "Hello"}, sessionId=session)
        record["message"]["id"] = "msg_1"
        import_logs(ledger, save(log, [record]))

    assert [(spoken(run), len(run.usage)) for run in runs(ledger)] == [([("assistant", "Hello")], 1)] * 2


def test_with_messages_off_only_usage_and_details_are_kept(sqlite_path, log):
    with Ledger(sqlite_path, messages=False) as ledger:
        import_logs(ledger, save(log, transcript()))

        (run,) = runs(ledger)
    assert (run.messages, used(run), run.details["branch"]) == ([], USED, "main")
    kept = str([event.content for event in run.events])
    assert [text in kept for text in ("Fix it", "Try", "I will look", "It is fixed")] == [True, False, False, False]


def test_a_later_import_adds_the_messages_that_were_left_out(sqlite_path, log):
    for messages in (False, True):
        with Ledger(sqlite_path, messages=messages) as ledger:
            import_logs(ledger, save(log, transcript()))

            (run,) = runs(ledger)
    assert (spoken(run), used(run)) == (STORY, USED)


def test_what_is_new_in_an_erased_run_has_no_content(ledger, log):
    import_logs(ledger, save(log, transcript()[:1]))
    ledger.erase(run_id=runs(ledger)[0].id, by="ann", reason="asked")

    import_logs(ledger, save(log, transcript()))

    (run,) = runs(ledger)
    assert len(run.messages) == 3
    assert [event.type for event in run.events if event.content and event.type != "erasure.recorded"] == []


def test_completing_gives_the_releases_runs_the_conversations_of_a_new_import(ledger, tmp_path):
    Path(old := tmp_path / "old.db").write_bytes(gzip.decompress(frozen.LEDGER.read_bytes()))
    import_logs(ledger, frozen.LOGS)

    with Ledger(old, create=False) as released:
        import_logs(released, frozen.LOGS, complete=True)

        assert import_logs(released, frozen.LOGS, complete=True).events == 0
        completed, new = ([(spoken(run), used(run), run.details) for run in runs(one)] for one in (released, ledger))
        assert events(released, "message.recorded")
    assert sorted(completed, key=repr) == sorted(new, key=repr)


def test_an_import_names_and_labels_its_runs_and_a_later_one_adds_labels(ledger, log):
    child = {"trajectory_id": "c", "steps": [{"source": "user", "message": "Help"}]}
    named = [{**child, "agent": {"name": "scout"}}, {**child, "agent": {"name": "a"}}]
    save(log, [{**samples.atif()[0], "subagent_trajectories": named}])

    import_logs(ledger, log, agent="builder", labels={"v": "1", "team": "x"})
    for version in "212":
        import_logs(ledger, log, labels={"v": version})

    labelled = [(run.started.agent, run.labels) for run in runs(ledger)]
    assert labelled == [(agent, {"v": "2", "team": "x"}) for agent in ("builder", "scout", "builder")]
    assert import_logs(ledger, log, labels={"v": "2"}).events == 0


@pytest.mark.parametrize("given", [{"agent": " "}, {"agent": "a\nb"}, {"labels": {"a=b": "c"}}, {"labels": ["a"]}])
def test_a_bad_name_or_label_is_refused_before_anything_is_read(ledger, log, given):
    with pytest.raises(ConfigurationError):
        import_logs(ledger, save(log, transcript()), **given)

    assert runs(ledger) == []


def rollout(thread, *turns, **meta):
    def event(kind, **more):
        return {"type": "event_msg", "payload": {"type": kind, **more}}

    records = [{"type": "session_meta", "payload": {"id": thread, "base_instructions": {"text": "Be"}, **meta}}]
    for number, turn in enumerate(turns, 1):
        last = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 5}
        info = {"total_token_usage": {key: count * number for key, count in last.items()}, "last_token_usage": last}
        records += [
            {"type": "turn_context", "payload": {"turn_id": turn, "model": "gpt-x"}},
            {"type": "response_item", "payload": {"role": "assistant", "content": "Done"}},
            *[event("token_count", info=info)] * 2,
        ]
    return records


@pytest.mark.parametrize("turns", [[f"{LONG}{number}" for number in "123"], [None] * 3])
def test_a_rollouts_running_total_counts_each_response_once_also_in_forks(ledger, log, turns):
    import_logs(ledger, save(log, rollout("a", *turns[:1])))
    import_logs(ledger, save(log, rollout("b", *turns[:2], forked_from_id="a")))
    import_logs(ledger, save(log, rollout("c", *turns, forked_from_id="b")))

    assert [used(run) for run in runs(ledger)] == [[("gpt-x", (40, 5, 60, 0, 0), None)]] * 3
    assert spoken(runs(ledger)[0]) == [("system", "Be"), ("assistant", "Done")]
    assert [[one for one in spoken(run) if one[0] != "system"] for run in runs(ledger)] == [[("assistant", "Done")]] * 3


def test_a_chat_tells_its_trial_its_tools_and_what_was_used(ledger, log):
    tool = {"name": "get", "description": "Gets", "parameters": {"type": "object"}}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
    about = {"trial": 0, "model": "m", "usage": usage, "tools": [{"type": "function", "function": tool}]}

    import_logs(ledger, save(log, [{"messages": samples.chat(), **about}]))

    (run,) = runs(ledger)
    assert (run.details, used(run)) == ({"trial": "0", "tools": [tool]}, [("m", (6, 2, 4, 0, 0), None)])


def test_a_trajectory_tells_its_instructions_its_thinking_and_what_each_step_used(ledger, log):
    metrics = {"prompt_tokens": 10, "completion_tokens": 2, "cached_tokens": 4}
    step = {"source": "agent", "message": "Bye", "reasoning_content": "Hm", "metrics": metrics, "model_name": "m"}

    import_logs(ledger, save(log, samples.atif({"source": "system", "message": "Stop"}, step)))

    (run,) = runs(ledger)
    assert spoken(run)[-3:] == [("system", "Stop"), ("thinking", "Hm"), ("assistant", "Bye")]
    assert (used(run), closing_answer(run).text) == ([("m", (6, 2, 4, 0, 0), None)], "Bye")


def test_of_spans_that_repeat_a_count_only_the_innermost_counts(ledger, log):
    counted = {"gen_ai.usage.input_tokens": "10", "gen_ai.usage.cache_read.input_tokens": "4"}
    parts = [{"type": "reasoning", "content": "Hm"}, {"type": "text", "content": "Hi"}]
    said = {"gen_ai.system_instructions": "Be", "gen_ai.output.messages": json.dumps([{"parts": parts}]), **counted}
    spans = [span(3, 2, {**said, "gen_ai.request.model": "m"}), span(2, 1, said)]

    import_logs(ledger, save(log, [*spans, span(1, 0, {"gen_ai.operation.name": "invoke_agent", **counted})]))

    (run,) = runs(ledger)
    assert spoken(run) == [("system", "Be"), ("thinking", "Hm"), ("assistant", "Hi")]
    assert (used(run), run.details) == ([("m", (6, 0, 4, 0, 0), 999_999)], {"outside_id": "ab" * 16})


def test_a_log_with_more_to_remember_than_fits_in_memory_gives_the_same(ledger, log, monkeypatch):
    monkeypatch.setattr("ledger._importers.scratch._MOST_BYTES", 300)

    import_logs(ledger, save(log, transcript() * 2))

    assert [(spoken(run), used(run)) for run in runs(ledger)] == [(STORY, USED)]
