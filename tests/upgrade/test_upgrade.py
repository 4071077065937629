"""A user upgrades, and uses every new feature on a ledger that the first release wrote."""

import json
import subprocess
import zipfile
from pathlib import Path

import httpx
import pytest

import projections
from ledger import Ledger, Rules, Sandbox, tool
from tests.proof.authority import Authority
from tests.sandbox.conftest import require_a_sandbox
from tests.support import connect, eventually
from tests.support.serving import InProcess
from tests.upgrade import shop

LIMIT = """
[[limit]]
id = "daily-refunds"
tools = ["refund"]
sum = "input.amount"
max = 800
window = "1d"
"""
# What the manual asks of the owner after `ledger rebuild`.
NEW_RIGHTS = """
GRANT SELECT ON ALL TABLES IN SCHEMA acme TO ledger_reader;
GRANT INSERT, UPDATE, DELETE ON acme.index_runs_2, acme.index_calls_2, acme.index_goals_2,
    acme.index_usage_2, acme.index_labels_2 TO ledger_keeper;
"""
PERSON = "Rosalind Okafor"


def test_every_new_feature_works_on_a_ledger_of_the_first_release(old):
    read_before_any_step_is_taken(old)
    if old.on_postgres:
        old.command("rebuild", "--db", old.owner)
        old.as_owner(NEW_RIGHTS)
    investigate(old)
    complete_the_import(old)
    learn(old)
    pay_with_keys_and_limits(old)
    converse(old)
    watch_and_undo(old, watch=["site"])
    serve(old)
    forget_a_person(old)
    audit(old)
    restore(old)


def test_a_sandboxed_call_joins_a_ledger_of_the_first_release(old):
    require_a_sandbox()
    Path("site").mkdir()

    watch_and_undo(old, isolation=Sandbox(write=["site"]))

    assert verdict(old, "--db", old.reader, "--checkpoint", "old.checkpoint") == "intact"


def verdict(old, *arguments):
    return old.json("verify", *arguments, "--key", "old.key")["verdict"]


def found(old, text, *more):
    return {hit["run_id"] for hit in old.json("search", text, "--db", old.keeper, *more)}


def opened(old, *tools):
    return Ledger(old.writer, tools=tools, policy=Rules.load("policy.toml"))


def paid():
    return Path("paid").read_text().split()


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def read_before_any_step_is_taken(old):
    for role in (old.reader, old.writer, old.keeper):
        assert len(old.json("runs", "--db", role)) == 9
        assert {hit["run_id"] for hit in old.json("search", "L49", "--db", role)} == {old.ids.finished}
    assert verdict(old, "--db", old.reader, "--checkpoint", "old.checkpoint") == "intact"


def investigate(old):
    db = "--db", old.reader
    assert found(old, "rosalind okafor") == {old.ids.unnamed, old.ids.mentioning}
    assert found(old, shop.ERASED) == found(old, shop.SECRET) == set()
    (touch,) = old.json("touched", "git push", "--command", *db)["touches"]
    assert touch["target"] == "git -C a push"
    (secret,) = old.json("secrets", *db)
    assert (secret["run_id"], secret["field"]) == (old.ids.finished, "input.api_key")
    (refund,) = (one for one in old.json("tools", *db) if one["name"] == "refund")
    assert (refund["calls"], refund["succeeded"], refund["failed"]) == (4, 1, 2)
    assert old.json("changes", old.ids.finished, *db)["measured_calls"] == 0


def complete_the_import(old):
    db = "--db", old.writer
    assert old.json("claims", *db) == [] and not found(old, "the basket is mended")

    old.command("import", "session.jsonl", "chats.json", "--complete", *db)

    (run_id,) = found(old, "the basket is mended", "--role", "assistant")
    assert [claim["run_id"] for claim in old.json("claims", *db)] == [run_id]
    usage = old.json("receipt", "session-1", *db)["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (900, 40) and usage["cost"] > 0
    assert len(old.json("runs", *db)) == 9


def learn(old):
    db = "--db", old.reader
    (failure,) = (one for one in old.json("patterns", "--tool", "refund", *db) if one["kind"] == "failure")
    assert (failure["calls"], failure["runs"]) == (2, 2)
    assert 'unit = "cents"' in old.json("lessons", "--agent", "support", *db)["text"]
    groups = old.json("metrics", "--by", "agent-version", *db)["groups"]
    assert [(group["name"], group["success"]["value"]) for group in groups] == [("1", 0), ("2", 1)]

    old.command("export", "--format", "messages", "--outcome", "achieved", "-o", "chats.jsonl", *db)
    old.command("export", "--format", "preferences", "-o", "pairs.jsonl", *db)

    assert {chat["messages"][0]["content"] for chat in lines("chats.jsonl")} == {
        "Refund a lost parcel",
        "Raise the upload limit.",
    }
    (pair,) = (one for one in lines("pairs.jsonl") if "upload" in str(one["prompt"]))
    assert "config/app.toml" in str(pair["chosen"]) and "deploy/prod.toml" in str(pair["rejected"])


def pay_with_keys_and_limits(old):
    Path("policy.toml").write_text(shop.POLICY + LIMIT)
    keyed = tool(surface="payments", target="order", key="refund:{order}")(shop.refund)

    with opened(old, keyed) as ledger, ledger.run(agent="support") as run:
        again = run.execute("refund", {"order": "A2", "amount": 40, "api_key": shop.SECRET})
        first, second = (run.execute("refund", {"order": "C1", "amount": 100}) for _ in range(2))

    assert again.replayed and first.ok and second.replayed
    assert paid() == ["A2", "C1"]
    # The gate counts only calls made under a limit. A replay also counts the 40 that the first release paid.
    Path("lower.toml").write_text(shop.POLICY + LIMIT.replace("800", "120"))
    changes = old.json("policy", "replay", "lower.toml", "--agent", "support", "--db", old.reader)["changes"]
    assert [one["would"] for one in changes if one["action_id"] == first.action_id] == ["deny"]


def converse(old):
    with opened(old) as ledger, ledger.run(agent="support", task="Say hello", labels={"prompt": "2"}) as run:
        run.message("user", f"This is {PERSON} again")
        run.usage("a-model", input_tokens=12, output_tokens=3)

    (listed,) = old.json("runs", "--label", "prompt=2", "--db", old.keeper)
    assert (listed["run_id"], listed["usage"]["input_tokens"]) == (run.id, 12)
    assert found(old, PERSON) == {old.ids.unnamed, old.ids.mentioning, run.id}
    with connect(old.reader) as raw:
        assert raw.execute("SELECT count(*) FROM index_labels_2").fetchall() == [(1,)]
        assert raw.execute("SELECT count(*) FROM index_search_1").fetchall() == [(1,)]


def watch_and_undo(old, **how):
    (page := Path("site/index.html")).parent.mkdir(exist_ok=True)
    page.write_text("Helo\n")

    @tool(action_class="execute", target="command", **how)
    def shell(command: str) -> int:
        return subprocess.run(command, shell=True, cwd="site").returncode

    with opened(old, shell) as ledger, ledger.run(agent="support") as run:
        assert run.execute("shell", {"command": "echo Hello > index.html"}).output == 0

    rows = old.json("receipt", run.id, "--db", old.reader)["state_changes"]
    assert [(row["type"], row["target"]) for row in rows if row["measured"]] == [("modified", str(page.resolve()))]
    assert "-Helo\n+Hello\n" in old.command("changes", run.id, "--db", old.reader)
    old.command("undo", run.id, "--yes", "--db", old.writer)
    assert page.read_text() == "Helo\n"


def serve(old):
    roles = {"support": "agent", "finance": "approver", "root": "admin"}
    tokens = {
        name: old.command("token", "add", name, "--role", role, "--db", old.keeper).strip()
        for name, role in roles.items()
    }
    with InProcess(old.keeper, Path("policy.toml").resolve()) as server, pytest.MonkeyPatch.context() as patch:
        look_at_every_page(old, server.url, tokens["root"])
        patch.setenv("LEDGER_TOKEN", tokens["finance"])
        db = "--db", server.url
        assert [call["action_id"] for call in old.json("approvals", *db)] == [old.ids.waiting]
        assert old.ids.doubt in [call["action_id"] for call in old.json("doubts", *db)]

        old.command("approve", old.ids.waiting, *db)
        old.command("resolve", old.ids.doubt, "--effect", "none", *db)
        with Ledger(server.url, tools=shop.TOOLS, token=tokens["support"]) as ledger:
            resumed = ledger.resume(old.ids.waiting)
            with ledger.run(agent="support") as run:
                repeat = {"order": "A2", "amount": 40, "api_key": shop.SECRET}
                again = run.execute("refund", repeat, idempotency_key="refund:A2")
                over = run.execute("refund", {"order": "C2", "amount": 1})
        send_a_trace(old, server.url, tokens["support"])

        assert resumed.ok and again.replayed and over.error.reason == "limit_reached"
        assert paid() == ["A2", "C1", "B1"]
        assert old.json("approvals", *db) == []
        assert old.ids.doubt not in [call["action_id"] for call in old.json("doubts", *db)]
    old.command("export", "--format", "unpaired", "-o", "labels.jsonl", "--db", old.reader)
    assert [line["label"] for line in lines("labels.jsonl")] == [True]


def look_at_every_page(old, url, token):
    run = f"/runs/{old.ids.finished}"
    pages = {
        "/runs": "Refund a lost parcel",
        run: "Make the customer whole",
        f"{run}/conversation": "Refund a lost parcel",
        f"{run}/changes": "Refund a lost parcel",
        f"{run}/html": "Make the customer whole",
        f"/runs/{old.ids.erased}": "[erased]",
        f"/calls/{old.ids.doubt}": "the mail server hung up",
        "/inbox": "B1",
        "/search?q=L49": old.ids.finished,
        "/files?path=deploy/*": "deploy/prod.toml",
        "/metrics/overview": "look_up",
        "/metrics/patterns": "cannot pay",
        "/metrics/versions?by=agent-version": "100%",
        "/metrics/budgets": "daily-refunds",
        "/audit": "Intact",
    }
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60) as browser:
        for path, text in pages.items():
            # On a busy machine, a page may first say that it is being worked out.
            pages_served = (browser.get(path).raise_for_status().text for _ in range(20))
            assert any(text in page for page in pages_served), path


def send_a_trace(old, url, token):
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weigh_parcel"}
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "execute_tool weigh_parcel"}
    span |= {"startTimeUnixNano": str(10**18), "endTimeUnixNano": str(10**18 + 1000)}
    span["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in named.items()]
    trace = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}

    answer = httpx.post(f"{url.rstrip('/')}/v1/traces", json=trace, headers={"Authorization": f"Bearer {token}"})

    assert answer.status_code == 200, answer.text
    eventually(lambda: "weigh_parcel" in [one.name for one in projections.tools(old.reader)], 10)


def forget_a_person(old):
    db, asked = ("--db", old.keeper), ("--subject", PERSON, "--reason", "Asked", "--yes")
    holders = found(old, PERSON)
    old.command("subject", old.ids.unnamed, PERSON, *db)
    old.command("export", "--subject", PERSON, "-o", "held.jsonl", *db)
    assert {event["run_id"] for event in lines("held.jsonl")} == holders
    old.command("retention", "--min", "184d", "--by", "counsel", *db)
    old.command("erase", *asked, "--mentions", *db, exits=1)
    assert found(old, PERSON) == holders

    erasure = old.json("erase", *asked, "--mentions", "--override-retention", "No duty to keep it", *db)

    assert set(erasure["runs"]) == set(erasure["overridden"]) == holders and erasure["residue"] is None
    stored = all_that_is_stored(old).lower()
    assert b"warehouse" in stored
    for text in ("rosalind", "okafor", "quentin", shop.SECRET.lower()):
        assert text.encode() not in stored


def all_that_is_stored(old):
    if not old.on_postgres:
        return b"".join(subprocess.check_output(["cat", file]) for file in Path().glob("ledger.db*"))
    with connect(old.owner) as owner:
        tables = owner.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()").fetchall()
        return repr([owner.execute(f"SELECT * FROM {table}").fetchall() for (table,) in tables]).encode()


def audit(old):
    with Authority(Path("authority").resolve()) as authority:
        old.command("seal", "--timestamp", authority.url, "--db", old.keeper)
    trust = "--key", "old.key", "--timestamp-ca", authority.ca
    old.command("export", "--agent", "support", "--complete", "-o", "new.bundle", "--db", old.keeper)
    old.command("export", "--agent", "support", "-o", "audit.xlsx", "--db", "new.bundle", *trust)

    whole = old.json("verify", "--db", old.reader, "--checkpoint", "old.checkpoint", *trust)
    assert whole["verdict"] == "intact" and len(whole["timestamps"]) == 1
    assert json.loads(old.run_release("-m", "ledger", "verify", "--db", old.reader, "--json"))["verdict"] == "intact"
    assert old.json("verify", "new.bundle", *trust)["completeness"] == "checked"
    assert verdict(old, "old.bundle", "--checkpoint", "old.checkpoint") == "intact"
    for bundle in ("old.bundle", "new.bundle"):
        receipt = old.json("receipt", old.ids.finished, "--db", bundle, "--key", "old.key")
        assert receipt["tools"] == old.json("receipt", old.ids.finished, "--db", old.reader)["tools"]
    with zipfile.ZipFile("audit.xlsx") as workbook:
        cells = b"".join(map(workbook.read, workbook.namelist()))
    assert old.ids.waiting.encode() in cells and b"finance" in cells


def restore(old):
    runs = old.json("runs", "--db", old.keeper)
    old.command("copy", old.keeper, "backup.db")
    if old.on_postgres:
        old.as_owner("ALTER SCHEMA acme RENAME TO acme_old")

    old.command("restore", "backup.db", "--db", old.owner)

    assert old.json("runs", "--db", old.owner) == runs
    assert verdict(old, "--db", old.owner, "--checkpoint", "old.checkpoint") == "intact"
