"""The names under which coding agents report tools and servers, which are not always those that people know."""

import re
from collections.abc import Mapping

# Tools such as `web.run` and `notes.read_file` are left out. Their bare names could mean any tool, so a rule that
# allows such a name must not reach them.
_NAMESPACES = {
    "collaboration": "spawn_agent wait_agent list_agents interrupt_agent followup_task send_message",
    "multi_agent_v1": "spawn_agent wait_agent send_input resume_agent close_agent",
    "clock": "curr_time sleep",
    "image_gen": "imagegen",
    "memories": "add_ad_hoc_note",
}
JOINED_NAMES: Mapping[str, str] = {
    namespace + name: name for namespace, names in _NAMESPACES.items() for name in names.split()
}
"""Codex's hooks join a tool's namespace and its name, with nothing between."""
_UNFIT = r"(\[[^\]]*\])|[^A-Za-z0-9_*?]"
_DIGEST = r"_[0-9a-f]{12}(?=__|\Z)"


def folded(name: str) -> str:
    """A name or a glob as Codex would spell it in `mcp__SERVER__TOOL`."""
    return re.sub(_UNFIT, lambda found: found[1] or "_", name)


def undistinguished(name: str) -> str:
    """Without the digest by which Codex tells apart two names that it would spell alike."""
    return re.sub(_DIGEST, "", name)
