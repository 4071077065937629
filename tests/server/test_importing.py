"""An import through a server gives the report and the record of a local one."""

import gzip
import json
import os
import threading
from contextlib import ExitStack

import pytest

import projections
from ledger import Ledger, LedgerError, import_logs
from ledger._domain.hooked import served_parts
from ledger._importers import packed, sending
from ledger._importers.contents import READING
from ledger._runtime import run_sync
from ledger._server.v1 import imports
from tests.importers import samples
from tests.importers.samples import entry, lines, result, save, use
from tests.server.http_client import Client, new_id, shared_server, story
from tests.support import CORPUS, ROOT, cli, eventually, needs_corpus, stored_bytes
from tests.support.serving import InProcess, InThread

HEAD = [["import", READING, [False, None, {}, True], {}], ["log", "a"], ["file", "a", "/a", "0"]]
RUN = {"key": ["k"], "agent": "a", "line": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with shared_server(tmp_path_factory) as server:
        yield server
        assert server.verified()


@pytest.fixture
def name():
    return f"laptop-{new_id()[:8]}"


@pytest.fixture
def logs(tmp_path):
    """Every format, with sub-agents in files of their own, and much that is wrong or hard to carry."""
    folder = tmp_path / "logs"
    for kind in samples.FORMATS:
        save(folder / f"{kind.__name__}.jsonl", kind())
    launch = [use("t", "Task", sessionId="p"), result("t", "done", sessionId="p", toolUseResult={"agentId": "x"})]
    save(folder / "p.jsonl", [entry("user", "Delegate", "u", sessionId="p"), *launch])
    child = {"sessionId": "p", "agentId": "x", "isSidechain": True}
    save(folder / "p/subagents/agent-x.jsonl", [entry("user", "Look", "c", **child), use("r", "Read", **child)])
    references = [{"trajectory_path": path} for path in ("inner/child.json", "../outside.json", "absent.json")]
    step = {"source": "agent", "observation": {"results": [{"subagent_trajectory_ref": references}]}}
    save(folder / "parent.json", samples.atif(step, session="parent"))
    save(folder / "inner/child.json", samples.atif(session="child"))
    odd = lines([use("o", "note", {"password": "plum-orchard-77", "odd": "ODD"}, sessionId="odd")])
    odd = odd.replace('"ODD"', f'[NaN, 1e999, {"9" * 30}, "\\ud83d", {"[" * 400}{"]" * 400}]') + "{broken\n"
    (folder / "odd.jsonl.gz").write_bytes(gzip.compress(odd.encode()))
    (folder / "notes.md").write_text("no log")
    (folder / os.fsdecode(b"stray-\xff.json")).write_text("[]")
    (tmp_path / "tools.toml").write_text('[tools.note]\naction_class = "read"\ntarget = "odd"')
    return folder


def both(server, name, tmp_path, paths, **options):
    with Ledger(tmp_path / "local.db") as ledger:
        local = import_logs(ledger, paths, **options), story(ledger._store)
    return local, (import_logs(server.ledger(name), paths, **options), story(server.store, name))


def upload(client, *values):
    return client.post("imports", content=b"".join(packed.line_of(*line) for line in values))


def test_the_report_and_the_record_are_those_of_a_local_import(server, name, logs, tmp_path, monkeypatch):
    monkeypatch.setattr(sending, "_USUAL_FILES", 8)
    paths = [logs, tmp_path / "missing.json", ROOT / "tests/importers/frozen/logs/trials.jsonl"]

    local, remote = both(server, name, tmp_path, paths, tools=tmp_path / "tools.toml")
    again = import_logs(server.ledger(name), paths, complete=True)

    assert remote[1] == local[1]
    assert remote[0] == local[0]
    assert (local[0].problems, sum("parent_run_id" in one for one in local[1])) == (4, 2)
    assert (again.events, again.files) == (0, local[0].files)
    assert b"plum-orchard-77" not in stored_bytes(server.service.ledger)


@needs_corpus
def test_real_logs_too(server, name, tmp_path):
    folders = [CORPUS / kind for kind in ("atif", "claude-code", "codex", "openai-chat", "otlp")]

    local, remote = both(server, name, tmp_path, folders)

    assert remote[1] == local[1]
    assert remote[0] == local[0]


def test_the_command_takes_a_url_and_a_pipe_on_either_store(location):
    with InThread(location, None) as server:
        settings = os.environ | {"LEDGER_TOKEN": server.token("laptop")}

        done = cli("import", "--db", server.url, "--json", input=lines(samples.claude_code()), env=settings)

        assert (done.returncode, json.loads(done.stdout)["calls"]) == (0, 3), done.stderr
        (started,) = server.service.store.read(topics=["run.started"], content=True)
    assert (started.agent, started.authenticated) == ("laptop/claude-code", True)
    assert started.said("source")["file"] == "stdin"


def test_an_import_is_named_and_labelled_under_its_token(server, name, tmp_path):
    log = save(tmp_path / "log.jsonl", samples.claude_code())

    import_logs(server.ledger(name), log, agent="builder", labels={"by": name})
    import_logs(server.ledger(name), log, labels={"v": "2"})

    (run,) = projections.runs(server.ledger("auditor", role="auditor"), labels={"by": name})
    assert (run.agent, run.labels) == (f"{name}/builder", {"by": name, "v": "2"})


def test_a_server_that_keeps_no_messages_takes_none_from_an_import_or_a_program(sqlite_path, policy_file, tmp_path):
    log = save(tmp_path / "log.jsonl", [entry("user", "Count", "u"), entry("assistant", "Twelve plums", "a")])

    with InProcess(sqlite_path, policy_file, "--no-messages") as server:
        import_logs(ledger := server.ledger("laptop"), log)
        with ledger.run(agent="laptop") as run:
            run.message("assistant", "Eleven plums")

    assert len(projections.runs(sqlite_path)) == 2
    assert projections.search(sqlite_path, "plums") == []


def test_with_no_messages_a_sessions_words_are_not_sent(server, name, tmp_path, monkeypatch):
    log = save(tmp_path / "log.jsonl", [entry("user", "Count", "u"), entry("assistant", "Twelve plums", "a")])
    sent, line_of = [], packed.line_of
    monkeypatch.setattr(packed, "line_of", lambda *values: sent.append(line_of(*values)) or sent[-1])

    report = import_logs(server.ledger(name, messages=False), log)

    assert (report.runs, b"Count" in b"".join(sent), b"plums" in b"".join(sent)) == (1, True, False)


def test_a_chat_that_was_sent_with_no_messages_is_known_again_with_them(server, name, tmp_path):
    log = save(tmp_path / "chat.jsonl", samples.chat())

    first, again = (import_logs(server.ledger(name, messages=messages), log) for messages in (False, True))

    assert (first.runs, again.runs, again.calls) == (1, 0, 0)


def test_the_same_ids_from_another_agent_neither_find_nor_complete_a_run(server, name, tmp_path):
    log = save(tmp_path / "log.jsonl", samples.claude_code())
    first = import_logs(server.ledger(name), log)
    before = story(server.store, name)

    other = import_logs(server.ledger(f"other-{name}"), save(log, [*samples.claude_code(), result("Write", "done")]))

    assert (first.runs, first.calls, other.runs, other.calls) == (1, 3, 1, 3)
    assert story(server.store, name) == before


def test_a_hooked_session_is_completed_by_its_own_token_alone(server, name, tmp_path):
    call = {"tool_name": "Bash", "tool_use_id": "Bash", "tool_input": {"command": "make"}}
    for event, fields in (("UserPromptSubmit", {"prompt": "Build it"}), ("PreToolUse", call), ("SessionEnd", {})):
        payload = json.dumps({"session_id": "s", "cwd": "/", "hook_event_name": event, **fields})
        settings = os.environ | {"LEDGER_TOKEN": server.token(name)}
        assert cli("hook", "claude-code", "--db", server.url, input=payload, env=settings).returncode == 0
    log = save(tmp_path / "log.jsonl", samples.claude_code())

    other, own = (import_logs(server.ledger(who), log) for who in (f"other-{name}", name))

    assert [(one.runs, one.calls, one.outcomes["failed"]) for one in (other, own)] == [(1, 3, 1), (0, 2, 1)]
    told = [(one["tool_id"], one["provenance"]) for one in story(server.store, name) if one["type"] == "action.started"]
    assert told == [("Bash", "observed"), ("Read", "imported"), ("Write", "imported")]


def test_a_call_is_linked_only_to_what_its_own_tokens_proxy_recorded(server, name, tmp_path):
    ledger = server.ledger(name)
    with Client(server, name) as client:
        served = client.begin(client.start(), {"tool": "note"})["call_id"]
    run_sync(ledger._gate.runs.claim(ledger._gate.store.blind(*served_parts("1", {"a": 1})), served))
    log = save(tmp_path / "log.jsonl", [use("1", "mcp__shop__note", {"a": 1}), result("1", "done")])

    assert [import_logs(one, log).links for one in (server.ledger(f"other-{name}"), ledger)] == [0, 1]


def test_the_servers_tool_map_overrides_the_clients(server, name, tmp_path):
    (tools := tmp_path / "tools.toml").write_text('[tools.pinned]\naction_class = "read"\nsurface = "files"')

    import_logs(server.ledger(name), save(tmp_path / "log.jsonl", [use("1", "pinned")]), tools=tools)

    (call,) = (one for one in story(server.store, name) if one["type"] == "action.started")
    assert (call["action_class"], call["surface"]) == ("delete", "files")


def test_only_an_agent_imports(server, tmp_path):
    with pytest.raises(LedgerError, match="needs the role agent"):
        import_logs(server.ledger("auditor", "auditor"), tmp_path)
    with Client(server, "auditor", "auditor") as client:
        assert upload(client, *HEAD).status_code == 403


def test_a_log_that_is_too_large_is_a_problem_and_the_rest_goes_on(server, name, tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "LARGEST_UPLOAD", sending._USUAL_BYTES + 5000)
    large = save(tmp_path / "large.jsonl", [use("1", "note", {"text": "x" * 5000}, sessionId="large")])

    report = import_logs(server.ledger(name), [large, save(tmp_path / "small.jsonl", samples.claude_code())])

    assert (report.runs, [(one.file, one.problem) for one in report.remarks]) == (1, [(str(large), True)])


def test_the_server_reads_no_path_and_takes_no_id_from_an_upload(server, name, tmp_path):
    there = save(tmp_path / "on-the-server.jsonl", samples.claude_code())
    rivals = [{**RUN, "key": [own], "parent": [other]} for own, other in ("ab", "ba")]
    with Client(server, name) as client:
        referring = upload(
            client, *HEAD, *(["LoggedRun", one] for one in rivals), ["Referred", {"path": there, "line": 1}]
        )
        naming = upload(client, *HEAD, ["LoggedRun", {**RUN, "run_id": new_id()}])

    assert (referring.json()["runs"], referring.json()["calls"], naming.status_code) == (2, 0, 400)
    assert all(server.store.lineage(one.run_id) for one in server.store.read(topics=["run.started"]))


@pytest.mark.parametrize(
    "values",
    [
        [],
        [["import", READING + 1, [False, None, {}, True], {}]],
        [*HEAD, ["Said", {"text": "before any run"}]],
        [*HEAD, ["LoggedRun", {**RUN, "time": "yesterday"}]],
        [*HEAD, ["Conversation", RUN, None]],
    ],
    ids=["empty", "another release", "no run", "bad time", "no end"],
)
def test_an_upload_that_no_client_sends_is_refused(server, name, values):
    with Client(server, name) as client:
        answer = upload(client, *values)

    assert (answer.status_code, answer.json()["kind"], story(server.store, name)) == (400, "ConfigurationError", [])


def test_imports_past_the_limit_are_refused_and_calls_go_on(server, name, monkeypatch):
    entered, release, statuses = [], threading.Event(), []
    monkeypatch.setattr(imports, "_record", lambda *_: entered.append(1) or (release.wait() and b"200\n{}"))
    with Client(server, name) as client, ExitStack() as stack:
        for _ in range(5):
            thread = threading.Thread(target=lambda: statuses.append(upload(client, *HEAD).status_code))
            thread.start()
            stack.callback(thread.join)
        stack.callback(release.set)
        eventually(lambda: statuses and len(entered) == 2)

        assert client.begin(client.start(), {"tool": "note"})["go"]
        assert len(entered) == 2

    assert statuses == [503, 200, 200, 200, 200]
