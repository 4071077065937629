"""Checking the fields that a rule's `when` reads against the input schemas of its tools."""

from collections.abc import Iterator, Mapping
from typing import Any

from ledger._policy.condition import Condition
from ledger._policy.judging import FieldPath
from ledger._policy.protocol import ToolFacts
from ledger._policy.rule import Rule
from ledger._policy.toml_file import suggestion

Schema = Mapping[str, Any]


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
        shapes = [shape for schema in schemas for shape in _shapes(schema, root, set())]
        schemas = [shape["properties"][name] for shape in shapes if name in shape.get("properties", ())]
        if not schemas:
            known = {field for shape in shapes for field in shape.get("properties", ())}
            return None if any(map(_is_open, shapes)) else (name, known)
    return None


def _shapes(schema: Any, root: Schema, seen: set[int]) -> Iterator[Schema]:
    """The alternatives of a schema, with references followed. One that we cannot read comes as `{}`."""
    if not isinstance(schema, Mapping):
        yield {}
    elif id(schema) not in seen:
        seen.add(id(schema))
        parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
        parts += [schema[key] for key in ("then", "else") if key in schema]
        if "$ref" in schema:
            found: Any = root
            for step in str(schema["$ref"]).removeprefix("#/").split("/"):
                found = found.get(step) if isinstance(found, Mapping) else None
            parts.append(found)
        if "properties" in schema or not parts:
            yield schema
        for part in parts:
            yield from _shapes(part, root, seen)


def _is_open(shape: Schema) -> bool:
    """Whether it invites fields that it does not list."""
    if "object" not in shape.get("type", "object"):
        return False
    more = shape.get("additionalProperties", "properties" not in shape)
    return more is not False or "patternProperties" in shape
