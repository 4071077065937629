"""One allowed, one denied, one approved and one failing call. Every adapter must give the plain API's receipt."""

from contextlib import contextmanager
from pathlib import Path

import ledger as plain
from tests.support import connect

AGENT, APPROVER, TASK = "clerk", "reviewer", "Tidy the notes"
POLICY = """
[[rule]]
id = "routine"
decision = "allow"
tools = ["read_note", "archive_note"]

[[rule]]
id = "keep-notes"
decision = "deny"
tools = ["delete_note"]

[[rule]]
id = "review-first"
decision = "ask"
tools = ["publish_note"]
"""
CALLS = [
    ("read_note", {"path": "a.txt"}),
    ("delete_note", {"path": "b.txt"}),
    ("publish_note", {"path": "c.txt"}),
    ("archive_note", {"path": "d.txt"}),
]
DECLARED = {
    "read_note": {"action_class": "read", "surface": "notes", "target": "path"},
    "delete_note": {"action_class": "delete", "surface": "notes", "target": "path"},
    "publish_note": {"action_class": "write", "surface": "notes", "target": "path"},
    "archive_note": {"action_class": "write", "surface": "notes", "target": "path"},
}
RAN = ["read_note", "publish_note", "archive_note"]


def functions(ran):
    """The four tools as plain functions. Each adds its name to `ran`."""

    def read_note(path: str) -> str:
        """Read a note."""
        ran.append("read_note")
        return f"the text of {path}"

    def delete_note(path: str) -> str:
        """Delete a note."""
        ran.append("delete_note")
        return f"deleted {path}"

    def publish_note(path: str) -> str:
        """Publish a note."""
        ran.append("publish_note")
        return f"published {path}"

    def archive_note(path: str) -> str:
        """Archive a note."""
        ran.append("archive_note")
        raise OSError("the archive is full")

    return [read_note, delete_note, publish_note, archive_note]


def policy_file(folder):
    path = Path(folder) / "scenario-policy.toml"
    path.write_text(POLICY)
    return path


@contextmanager
def failing(sqlite_path, topic):
    """Within this block, the database itself fails each commit that holds an event of this type."""
    with connect(sqlite_path) as raw:
        raw.execute(
            f"CREATE TRIGGER failing BEFORE INSERT ON stored_events WHEN NEW.topic = '{topic}' "
            "BEGIN SELECT json('not JSON'); END"
        )
        try:
            yield
        finally:
            raw.execute("DROP TRIGGER failing")


def reference(folder):
    """The essence of the receipt that the plain API gives."""
    import projections

    tools = [plain.tool(function, **DECLARED[function.__name__]) for function in functions([])]
    with plain.Ledger(
        Path(folder) / "reference.db", tools=tools, policy=plain.Rules.load(policy_file(folder))
    ) as ledger:
        with ledger.run(agent=AGENT, task=TASK) as run:
            for name, arguments in CALLS:
                result = run.execute(name, arguments)
                if result.status == "pending":
                    ledger.approve(result.action_id, by=APPROVER)
                    ledger.resume(result.action_id)
        return essence(projections.receipt(ledger, run.id))


def essence(receipt, *, without=()):
    """What must be the same whichever way the calls came. `receipt` is the model, or its JSON as a dict.

    `without` names fields of a tool's row that an adapter has no way to know.
    """
    receipt = receipt if isinstance(receipt, dict) else receipt.model_dump(mode="json")
    fields = ("name", "action_class", "surface", "target", "decision", "status", "effect", "error_code")
    return {
        "agent": receipt["agent"]["name"],
        "tools": [{field: row[field] for field in fields if field not in without} for row in receipt["tools"]],
        "state_changes": [(change["type"], change["target"]) for change in receipt["state_changes"]],
        "outcome": receipt["outcome"]["status"],
    }
