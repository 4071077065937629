"""The shell commands in the shared corpus, read without the importers."""

import json
import shlex

from tests.support import CORPUS


def _objects(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(inner)


def real_commands(agent):
    found = {}
    for path in sorted((CORPUS / agent).rglob("*.jsonl")):
        if path.name == "record-type-catalogue.jsonl":  # Its text is made up.
            continue
        for line in filter(str.strip, path.read_text().split("\n")):
            for one in _objects(json.loads(line)):
                if one.get("type") == "tool_use" and one["name"] == "Bash":
                    found[one["id"]] = one["input"]["command"]
                elif one.get("type") == "function_call" and one["name"] in ("shell", "shell_command", "exec_command"):
                    arguments = json.loads(one["arguments"])
                    command = arguments.get("cmd") or arguments["command"]
                    if isinstance(command, list):
                        command = command[2] if command[1:2] == ["-lc"] else shlex.join(command)
                    found[one["call_id"]] = command
    return list(found.values())
