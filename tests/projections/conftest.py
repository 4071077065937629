import asyncio
import json
import threading

import pytest

from ledger import Compensation, Decision, Retry, ToolContext, ToolError, import_logs, tool
from ledger._cli import app, terminal


class ByTool:
    """Denies `wipe`, asks about `pay`, and allows the rest."""

    def decide(self, request):
        if request.tool_id == "wipe":
            return Decision.deny("too_risky", rule="no-wiping")
        return Decision.ask(rule="large-sums") if request.tool_id == "pay" else Decision.allow()


@tool(action_class="read", surface="files", target="path")
def look(path: str) -> str:
    """Read."""
    return "text"


@tool(surface="files", target="path", compensation=Compensation("unsave", lambda given, output: given))
def save(path: str) -> None:
    """Write."""


@tool(action_class="delete", surface="files", target="path")
def unsave(path: str) -> None:
    """Undo a write."""


@tool(action_class="delete", surface="disks", target="path")
def wipe(path: str) -> None:
    """Never allowed."""


@tool(surface="payments", target="path")
def pay(path: str) -> None:
    """Needs approval."""


@tool(target="path")
def crash(path: str) -> None:
    """Leave a doubt."""
    raise RuntimeError("it broke")


@tool(target="path", retry=Retry(attempts=2, backoff_ms=1))
def flaky(path: str, context: ToolContext) -> None:
    """Work the second time."""
    if context.attempt == 1:
        raise ToolError("busy", "try again", effect="none")


@tool(target="path")
def garble(path: str) -> int:
    """Break the output contract."""
    return "many"


@tool(action_class="read", target="path", timeout_ms=1)
async def stall(path: str) -> None:
    """Time out."""
    await asyncio.Event().wait()


TOOLS = (look, save, unsave, wipe, pay, crash, flaky, garble, stall)
X = {"path": "x"}


def cancelled():
    signal = threading.Event()
    signal.set()
    return signal


def import_chat(ledger, tmp_path, *answers):
    """One imported run that reads the same file once for each answer. None is a call with no result."""
    messages = [{"role": "user", "content": "Read it"}]
    for number, answer in enumerate(answers):
        call = {"id": f"c{number}", "function": {"name": "Read", "arguments": '{"file_path": "x"}'}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        if answer is not None:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": answer})
    (log := tmp_path / "chat.json").write_text(json.dumps(messages))
    import_logs(ledger, [log])


@pytest.fixture
def ledger(open_ledger):
    return open_ledger(*TOOLS, policy=ByTool(), seal=False)


class Command:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments):
        """The exit code, stdout and stderr."""
        terminal.console.cache_clear()
        return app.run([str(argument) for argument in arguments]), *self._capsys.readouterr()

    def text(self, *arguments):
        code, out, err = self(*arguments)
        assert code == 0, err
        return out

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """The command line, in this process, in an empty folder and 80 columns wide."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    return Command(capsys)
