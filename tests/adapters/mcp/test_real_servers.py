"""The official client against published servers, with and without the proxy."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.adapters.mcp.rig import ALLOW, rule
from tests.support import ROOT


def converse(server, calls, mode="auto"):
    async def talk():
        async with Client(server, mode=mode) as client:
            listed = await client.list_tools()
            return client.protocol_version, listed, [await client.call_tool(*call) for call in calls]

    return asyncio.run(talk())


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_git_server_gives_the_same_results_through_the_proxy(rig, mode, version):
    repository = rig.folder / "repository"
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    repository.mkdir()
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Begin"], check=True)
    (repository / "new.txt").write_text("new")
    here, program = {"repo_path": str(repository)}, str(Path(sys.executable).with_name("mcp-server-git"))
    allowed = [
        ("git_log", here),
        ("git_show", {**here, "revision": "nothing"}),
        ("git_add", {**here, "files": ["new.txt"]}),
    ]
    policy = rule("allow", under=[str(repository)]) + rule("deny", tools=["git_commit"])

    *same, results = converse(
        rig.stdio(policy, "--", program), [*allowed, ("git_commit", {**here, "message": "No"})], mode
    )

    subprocess.run([*git, "reset", "-q"], check=True)  # The direct call must have as much to stage.
    assert (*same, results[:3]) == converse(StdioServerParameters(command=program), allowed, mode)
    assert same[0] == version
    assert [result.is_error for result in results] == [False, True, False, True]
    assert subprocess.check_output([*git, "rev-list", "--count", "HEAD"]) == b"1\n"
    assert rig.rows("name", "server", "status") == [
        ("git_log", "mcp-server-git", "succeeded"),
        ("git_show", "mcp-server-git", "failed"),
        ("git_add", "mcp-server-git", "succeeded"),
        ("git_commit", "mcp-server-git", "denied"),
    ]


def test_the_filesystem_server_gives_the_same_results_under_the_manuals_recipe(rig, filesystem_server):
    share = rig.folder.resolve() / "share"
    (share / "drafts").mkdir(parents=True)
    manual = (ROOT / "docs/guides/mcp.md").read_text().replace("/srv/share", str(share))
    policy, settings = (re.search(rf"```{kind}\n(.*?)```", manual, re.DOTALL)[1] for kind in ("toml", "json"))
    flags = json.loads(settings)["mcpServers"]["files"]["args"]
    flags = flags[flags.index("--server") : flags.index("--")]
    draft = str(share / "drafts" / "a.txt")
    allowed = [
        ("write_file", {"path": draft, "content": "é\u2028\n" * 100_000}),
        ("read_text_file", {"path": draft}),
        ("read_text_file", {"path": str(share / "absent")}),
    ]
    denied = [
        ("write_file", {"path": str(share / "b.txt"), "content": "x"}),
        ("write_file", {"path": "b.txt", "content": "x"}),
        ("move_file", {"source": draft, "destination": str(share / "b.txt")}),
    ]

    *same, results = converse(rig.stdio(policy, *flags, "--", filesystem_server, share), allowed + denied)

    assert (*same, results[:3]) == converse(
        StdioServerParameters(command=filesystem_server, args=[str(share)]), allowed
    )
    assert [result.is_error for result in results] == [False, False, True, True, True, True]
    assert "paths must be absolute" in results[4].content[0].text
    assert not (share / "b.txt").exists()
    assert rig.rows("status", "effect") == [
        ("succeeded", "applied"),
        ("succeeded", "none"),
        ("failed", "none"),
        *[("denied", "none")] * 3,
    ]
    assert rig.receipts()[0].outcome.status == "completed"


def test_a_relative_path_cannot_slip_past_a_folder_that_is_denied(rig, filesystem_server):
    (rig.folder / "private").mkdir()
    policy = ALLOW + rule("deny", under=[str(rig.folder / "private")])

    converse(
        rig.stdio(policy, "--", filesystem_server, rig.folder), [("write_file", {"path": "private/x", "content": ""})]
    )

    assert rig.rows("status") == [("denied",)]
    assert not (rig.folder / "private" / "x").exists()
