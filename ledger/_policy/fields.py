"""Checking the fields that a rule's `when` reads against the input schemas of its tools."""

from collections.abc import Mapping
from typing import Any

from ledger._json_schema import Schema, alternatives, parts
from ledger._policy.condition import Condition
from ledger._policy.judging import FieldPath
from ledger._policy.protocol import ToolFacts
from ledger._policy.rule import Rule
from ledger._policy.toml_file import suggestion


def misfit(rule: Rule, tools: Mapping[str, ToolFacts], guard: Condition | None = None) -> str | None:
    """Why the rule cannot work with these tools, if it cannot. Only calls that pass `guard` come to its `when`."""
    assert rule.when
    schemas = {
        tool_id: facts.input_schema
        for tool_id, facts in tools.items()
        if not rule.excluded_by(tools=tool_id, classes=facts.action_class, surfaces=facts.surface, servers=facts.server)
    }
    fields = rule.when.fields
    tests = [test for test in (rule.when, guard) if test]
    tells_tools_apart = any(test.variables & {"tool", "action_class", "surface", "server"} for test in tests)
    for path in fields:
        lacking = {tool_id: gap for tool_id, schema in schemas.items() if (gap := _gap(schema, path))}
        guarded = tells_tools_apart or any(one.fields.get(path[: end + 1]) for one in tests for end in range(len(path)))
        for tool_id, (name, known) in lacking.items():
            # An allow rule over many tools just does not apply to those without the field.
            harmless = rule.decision == "allow" and tool_id not in rule.globs.get("tools", ())
            problem = f"`when` reads input.{'.'.join(path)}, but the tool {tool_id!r} has no field {name!r}"
            if len(lacking) == len(schemas):
                return problem + suggestion(name, known)
            if not guarded and not harmless:
                return f"{problem}; narrow `tools`, or test has(input.{'.'.join(path)}) first"
    return None


def _gap(root: Schema, path: FieldPath) -> tuple[str, set[str]] | None:
    """The first step that the schema does not have, with the fields that it has there."""
    schemas: list[Any] = [root]
    for name in path:
        shapes = [shape for shape in alternatives(schemas, root) if "properties" in shape or not parts(shape, root)]
        schemas = [shape["properties"][name] for shape in shapes if name in shape.get("properties", ())]
        if not schemas:
            known = {field for shape in shapes for field in shape.get("properties", ())}
            return None if any(map(_is_open, shapes)) else (name, known)
    return None


def _is_open(shape: Schema) -> bool:
    """Whether it invites fields that it does not list."""
    if "object" not in shape.get("type", "object"):
        return False
    more = shape.get("additionalProperties", "properties" not in shape)
    return more is not False or "patternProperties" in shape
