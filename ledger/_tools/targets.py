"""Which arguments of an MCP tool name what it acts on, going by their names."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

COMMAND = re.compile(r"command|cmd")
_PLACE = re.compile(
    r"(\w+_)?(path|file|filename|dir|directory|folder)s?|[a-z]\w*(Path|File|Dir|Directory|Folder)s?"
    r"|filepath|source|src|destination|dest|dst|url|uri"
)


def guessed_targets(declared: list[str], arguments: Mapping[str, Any]) -> list[str]:
    # The schema picks the arguments. If the call did, a made-up one could stand in for the real target.
    names = declared or list(arguments)
    commands = [name for name in names if COMMAND.fullmatch(name)]
    places = [] if declared and commands else [name for name in names if _PLACE.fullmatch(name)]
    repository = arguments.get("repo_path") if "repo_path" in names else None
    found = []
    for name in dict.fromkeys(commands + places):
        given = arguments.get(name)
        words = [word for word in (given if isinstance(given, list) else [given]) if isinstance(word, str)]
        if name in commands and isinstance(given, list):
            found.append(shlex.join(words))
        elif name == "files" and isinstance(repository, str):
            found += [os.path.join(repository, word) for word in words]
        else:
            found += words
    return found
