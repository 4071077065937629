"""A small, varied history, and the command run in this process."""

import json
from types import SimpleNamespace

from ledger import Decision, ToolContext, ToolError, tool
from ledger import _clock as clock
from ledger._cli.app import run as run_command
from ledger._domain import action as actions
from ledger._domain import invocation
from ledger._domain.action import Action, ActionStarted
from ledger._domain.result import Outcome
from ledger._domain.run import RunStarted


@tool(action_class="read", surface="files", target="path")
def read(path: str) -> str:
    return path


@tool(action_class="write", surface="files", target="path")
def write(path: str, context: ToolContext) -> int:
    context.state_change("file_written", path)
    context.artifact("copy", uri=path)
    return -1


@tool(action_class="write", surface="payments", target="order")
def refund(order: str, amount: int = 10) -> str:
    if amount < 0:
        raise ToolError("declined", f"{order} was declined")
    return "ok"


@tool(action_class="delete", surface="files", target="path")
def remove(path: str) -> None:
    pass


@tool(action_class="execute", surface="shell", target="command")
def shell(command: str) -> None:
    pass


TOOLS = (read, write, refund, remove, shell)


class Careful:
    def decide(self, request):
        if request.target and request.target.startswith("/etc"):
            return Decision.deny(rule="not-etc")
        return Decision.ask(rule="big") if request.input.get("amount", 0) > 100 else Decision.allow(rule="fine")


def record(open_ledger):
    """Seven tool calls of a parent, one of its child, and one of another run that names a cause of the first."""
    ledger = open_ledger(*TOOLS, policy=Careful())
    with ledger.run(agent="support", task="Help Zoë", task_key="help", subjects=["zoe"]) as run:
        goal = run.goal("Refund Zoë")
        thought = goal.reasoning("The order is late")
        step = thought.decision("Refund it")
        run.execute("read", {"path": "orders/1.json"}, causes=[step])
        wrote = run.execute("write", {"path": "notes/zoe.txt"}, causes=[step])
        run.execute("remove", {"path": "/etc/passwd"})
        failed = run.execute("refund", {"order": "o1", "amount": -1}, causes=[step])
        asked = run.execute("refund", {"order": "o2", "amount": 500}, causes=[step])
        ledger.approve(asked.action_id, by="lead")
        ledger.resume(asked.action_id)
        with ledger.run(agent="helper", parent=wrote) as child:
            child.execute("read", {"path": "notes/zoe.txt"})
        run.execute("missing", {})
        run.execute("refund", {"order": "o3", "amount": 900})
        run.check("audit", "skipped")
        goal.missed("Too late", score=0.25)
    with ledger.run(agent="auditor", task="Review") as other:
        other.execute("read", {"path": "orders/2.json"}, causes=[thought])
    return SimpleNamespace(ledger=ledger, run=run, child=child, other=other, goal=goal, thought=thought, failed=failed)


def bulk(store, paths, *, source_time=None, **run_fields):
    """An imported run with one read of each path, in one commit."""
    run_id, now = clock.new_id(), clock.now()
    shared = {"run_id": run_id, "timestamp": now, "provenance": "imported", "source_time": source_time}
    events = [RunStarted(originator_id=run_id, agent="bulk", **shared, **run_fields)]
    for path in paths:
        content = {"input": {"path": path}, "targets": [path]}
        started = ActionStarted(
            originator_id=clock.new_id(), tool_id="read", action_class="read", content=content, **shared
        )
        requested = actions.request(Action(started), now, clock.new_id())
        begun = invocation.start(invocation.evolve(None, requested), now)
        action, outcome = actions.after(Action(started), [requested, begun]), Outcome("succeeded", "applied")
        events += [
            started,
            requested,
            begun,
            *actions.settle(action, begun.originator_id, now, outcome, {"output": "text"}),
        ]
    store.append(events)
    return run_id


def command(capsys, *arguments):
    capsys.readouterr()
    code = run_command([str(argument) for argument in arguments])
    out, err = capsys.readouterr()
    return SimpleNamespace(code=code, out=out, err=err, lines=lambda: [json.loads(line) for line in out.splitlines()])
