"""The tools that a model was offered."""

from typing import Any

from ledger._importers.exact import unpacked
from ledger._importers.formats.fields import items, mapping, name, text


def offered(tools: Any) -> list[dict[str, Any]] | None:
    """From names, or from definitions in OpenAI's or Anthropic's shape."""
    found = []
    for given in map(unpacked, items(unpacked(tools))):
        tool = mapping(mapping(given).get("function")) or mapping(given)
        schema = unpacked(tool.get("parameters", tool.get("input_schema", tool.get("inputSchema"))))
        about = {"description": text(tool.get("description")), "parameters": mapping(schema)}
        if title := name(tool.get("name"), given):
            found.append({"name": title, **{key: value for key, value in about.items() if value}})
    return found or None
