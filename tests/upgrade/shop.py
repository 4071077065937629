"""A user's program, written for the first release. Run by that release's code, it writes the ledger to upgrade."""

import json
import subprocess
import sys
from pathlib import Path

import ledger
import projections
from ledger import Ledger, Rules, ToolError, import_logs, tool

POLICY = """
[[rule]]
id = "routine"
decision = "allow"
agents = ["support"]

[[rule]]
id = "large-refunds"
decision = "ask"
tools = ["refund"]
when = "input.amount > 100"
"""
ERASED = "quentin@example.com"
SECRET = "sk-proj-4fT9xQ2mVb7LpR8sKd3ZwY6h"


def refund(order: str, amount: int, unit: str = "cents", api_key: str = "") -> str:
    if unit != "cents":
        raise ToolError("bad_unit", f"cannot pay {amount} in this unit", effect="none")
    with open("paid", "a") as paid:
        print(order, file=paid)
    return f"refunded {amount}"


@tool(action_class="read", target="order")
def look_up(order: str) -> str:
    return "shipped"


@tool(surface="mail", target="to")
def notify(to: str) -> None:
    raise ConnectionError("the mail server hung up")


TOOLS = [tool(surface="payments", target="order")(refund), look_up, notify]


def write_logs():
    def said(role, *content, **more):
        return {"type": role, "sessionId": "session-1", "message": {"role": role, "content": content, **more}}

    usage = {"model": "claude-sonnet-4-5", "usage": {"input_tokens": 900, "output_tokens": 40}}
    records = [
        said("user", {"type": "text", "text": "Mend the checkout"}),
        said("assistant", {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "git -C a push"}}),
        said("user", {"type": "tool_result", "tool_use_id": "t1", "content": "Pushed."}),
        said("assistant", {"type": "text", "text": "All tests pass, so the basket is mended."}, id="m2", **usage),
    ]
    for second, record in enumerate(records):
        record.update(uuid=f"u{second}", timestamp=f"2026-01-01T12:00:0{second}Z")
    Path("session.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))

    def trial(path, reward):
        call = {"id": "c1", "function": {"name": "Write", "arguments": {"file_path": path, "content": "mb = 50"}}}
        messages = [
            {"role": "user", "content": "Raise the upload limit."},
            {"role": "assistant", "content": f"It is set in {path}.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "Written."},
        ]
        return {"task_id": "upload-limit", "reward": reward, "messages": messages}

    Path("chats.json").write_text(json.dumps([trial("config/app.toml", 1), trial("deploy/prod.toml", 0)]))


def record(shop):
    ids = {}
    for version, order in (("1", "A1"), ("2", "A2")):
        with shop.run(agent="support", agent_version=version, task="Refund a lost parcel", task_key="lost") as run:
            goal = run.goal("Make the customer whole")
            run.execute("refund", {"order": order, "amount": 40, "unit": "euros"}, causes=[goal])
            if version == "2":
                paying = {"order": order, "amount": 40, "api_key": SECRET}
                run.execute("refund", paying, causes=[goal], idempotency_key="refund:A2")
                for number in range(50):  # Enough events that a search builds its index.
                    run.execute("look_up", {"order": f"L{number}"})
            goal.achieved() if version == "2" else goal.missed()
        ids["finished"] = run.id
    with shop.run(agent="support", task="Leave things open") as run:
        ids["waiting"] = run.execute("refund", {"order": "B1", "amount": 700}).action_id
        ids["doubt"] = run.execute("notify", {"to": "warehouse"}).action_id
    with shop.run(agent="support", task=f"Answer {ERASED}", subjects=[ERASED]) as run:
        run.execute("look_up", {"order": ERASED})
    ids["erased"] = run.id
    with shop.run(agent="support", task="Answer a complaint") as run:
        run.execute("look_up", {"order": "the one of Rosalind Okafor"})
    ids["unnamed"] = run.id
    with shop.run(agent="support", task="Call Rosalind Okafor back") as run:
        ids["mentioning"] = run.id
    import_logs(shop, ["session.jsonl", "chats.json"])
    return ids


def main(writer, keeper, owner):
    Path("policy.toml").write_text(POLICY)
    write_logs()
    with Ledger(writer, tools=TOOLS, policy=Rules.load("policy.toml")) as shop:
        ids = record(shop)
    with Ledger(keeper) as shop:
        shop.erase(subject=ERASED, by="privacy", reason="Asked to be forgotten")
        Path("old.checkpoint").write_text(str(shop.seal()))
    projections.rebuild(owner)
    command = [sys.executable, "-m", "ledger"]
    subprocess.run([*command, "export", "--db", keeper, "--run", ids["finished"], "-o", "old.bundle"], check=True)
    Path("old.key").write_bytes(subprocess.check_output([*command, "key", "--db", keeper]))
    print(json.dumps({**ids, "code": [ledger.__file__, projections.__file__]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
