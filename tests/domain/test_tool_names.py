import pytest

from ledger._domain.tool_names import JOINED_NAMES
from ledger._tools.known import _GROUPS, KNOWN_TOOLS, describe_call


def test_no_tool_stands_in_two_groups():
    assert len(KNOWN_TOOLS) == sum(len(names.split()) for names in _GROUPS)


@pytest.mark.parametrize(("joined", "bare"), JOINED_NAMES.items())
def test_a_namespaced_tool_is_known_by_one_of_its_names(joined, bare):
    assert (joined in KNOWN_TOOLS) != (bare in KNOWN_TOOLS)


@pytest.mark.parametrize("name", ["send_message", "post", "subscribe", "list", "read", "search", "run", "update"])
def test_a_name_that_any_tool_could_have_says_nothing(name):
    assert describe_call(name, {}) == (None, None, (), None)


@pytest.mark.parametrize(
    ("name", "arguments", "described"),
    [
        ("EnterWorktree", {"name": "src"}, ("execute", "files", None)),
        ("ExitWorktree", {"action": "remove"}, ("execute", "files", None)),
        ("Workflow", {"name": "review"}, ("execute", "agents", "review")),
        ("CronCreate", {"cron": "0 9 * * *", "durable": True}, ("write", "schedule", "0 9 * * *")),
        ("CronDelete", {"id": "a1"}, ("delete", "schedule", "a1")),
        ("RemoteTrigger", {"action": "run", "trigger_id": "t1"}, ("execute", "schedule", "t1")),
        ("Artifact", {"file_path": "src/page.html"}, ("write", "web", None)),
        ("Projects", {"method": "project_write", "path": "src/a.md"}, ("write", "web", None)),
        ("PushNotification", {"message": "Done"}, ("write", "messages", None)),
        ("multi_env_copy_file", {"target_path": "src/a"}, ("write", "files", None)),
        ("request_permissions", {"permissions": {}}, ("write", "settings", None)),
        ("followup_task", {"target": "child"}, ("execute", "agents", None)),
    ],
)
def test_a_tool_that_reaches_outside_the_conversation_is_no_read_and_claims_no_local_path(name, arguments, described):
    call = describe_call(name, arguments)

    assert (call.action_class, call.surface, call.target) == described
