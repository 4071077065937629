"""The names under which Codex's hooks report its namespaced tools: the namespace and the name, with nothing between."""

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
