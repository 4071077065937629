import pytest

from ledger import Rules, ToolContext, tool
from tests.support.serving import InThread

POLICY = """
[[rule]]
id = "work"
decision = "allow"
agents = ["support", "billing"]
tools = ["refund", "look"]

[[rule]]
id = "large"
decision = "ask"
tools = ["refund"]
when = "input.amount > 100"

[[rule]]
id = "wiping"
decision = "allow"
agents = ["billing", "*-admin"]
tools = ["wipe"]
"""


@pytest.fixture
def policy_file(tmp_path):
    (path := tmp_path / "policy.toml").write_text(POLICY)
    return path


@pytest.fixture
def serve(sqlite_path, policy_file):
    """Starts a server on a thread, with the usual policy and more."""
    started = []

    def serve(more="", tools=None):
        policy_file.write_text(POLICY + more)
        started.append(InThread(sqlite_path, Rules.load(policy_file), tools))
        return started[-1]

    yield serve
    for server in started:
        server.__exit__()


@pytest.fixture
def paid():
    return []


@pytest.fixture
def shop(paid):
    @tool(target="order")
    def refund(order: str, amount: int, context: ToolContext, api_key: str = "") -> str:
        paid.append(order)
        return f"refunded {amount} with {api_key}"

    return [refund, tool(id="wipe")(lambda: paid.append("wiped")), tool(id="look", action_class="read")(lambda: None)]
