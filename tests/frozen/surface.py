"""All that a program can rely on, as one fact to a line. The first word of a line is what the fact is about."""

import json
import tomllib
from enum import EnumType
from pathlib import Path

import typer

from ledger._cli.app import build
from ledger._policy import rules_file
from ledger._server import door, signing_in
from ledger._server.notifying import destinations
from ledger._server.v1.routes import Api
from ledger._tools import tool_map
from projections._exports import FORMATS
from projections._receipt.call_detail import CallDetail
from tests.frozen import outputs, python_names
from tests.frozen.python_names import parts
from tests.support import ROOT

SNAPSHOT = Path(__file__).with_name("surface.txt")


def present():
    formats = (f"command:ledger/export accepts --format {name}" for name in FORMATS)
    commands = _command(typer.main.get_command(build()))
    return {
        *python_names.facts(),
        *_package(),
        *commands,
        *formats,
        *_file_keys(),
        *_routes(),
        *_api(),
        *_schemas(),
        *outputs.facts(),
    }


def frozen():
    return set(SNAPSHOT.read_text().splitlines())


def breaks(then, now):
    """What is gone, and what is newly demanded of a caller. A demand may be dropped."""
    known = {fact.split()[0] for fact in then}
    gone = [f"gone: {fact}" for fact in then - now if not _is_demand(fact)]
    return sorted(gone + [f"new: {fact}" for fact in now - then if _is_demand(fact) and fact.split()[0] in known])


def freeze():
    if broken := breaks(frozen(), now := present()):
        raise SystemExit("\n".join(["These would break programs that were written against a release:", *broken]))
    SNAPSHOT.write_text("".join(f"{fact}\n" for fact in sorted(now)))


def _is_demand(fact):
    return fact.split()[1:2] == ["needs"]


def _package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    yield from (f"extra:{name}" for name in project["optional-dependencies"] if name not in ("dev", "bench"))
    yield from (f"script:{name}" for name in project["scripts"])


def _command(command, name="command:ledger"):
    yield name
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        is_argument = parameter in arguments
        spellings = [f"argument {arguments.index(parameter) + 1}"] if is_argument else parameter.opts
        is_switch = getattr(parameter, "is_flag", False)
        yield from (f"{name} takes {spelling}{'' if is_argument or is_switch else ' VALUE'}" for spelling in spellings)
        shown = max(spellings, key=len)
        if parameter.required:
            yield f"{name} needs {shown}"
        if parameter.multiple or parameter.nargs == -1:
            yield f"{name} repeats {shown}"
        if parameter.envvar:
            yield f"{name} reads {shown} from {parameter.envvar}"
        if isinstance(parameter.default, str | int) and not is_switch:
            yield f"{name} defaults {shown} to {parameter.default}"
        yield from (f"{name} accepts {shown} {choice}" for choice in _choices(parameter))
    for word, below in getattr(command, "commands", {}).items():
        yield from _command(below, f"{name}/{word}")


def _choices(parameter):
    hint = parameter.type_descriptor.annotation
    return list(hint) if isinstance(hint, EnumType) else [part for part in parts(hint) if type(part) is str]


def _file_keys():
    tables = {"policy": rules_file._FILE_KEYS, "policy/rule": rules_file._RULE_KEYS, "tool-map": tool_map._KEYS}
    tables["policy/limit"] = (*rules_file._RULE_KEYS, *rules_file._LIMIT_KEYS)
    tables["notify/destination"] = destinations._Entry.model_fields
    return (f"file:{name} takes {key}" for name, keys in tables.items() for key in keys)


def _routes():
    yield from (f"route:GET:{path}" for path in (*door.PROBES, *door.OPEN))
    for route in signing_in.ROUTES:
        for method in route.methods - {"HEAD"} if not route.path.startswith("/_") else ():
            name = f"route:{method}:{route.path}"
            yield name
            yield from (f"{name} takes {parameter}" for parameter in route.parameters)


def _api():
    """From the server's OpenAPI document. A request may come to need less, and an answer to hold more."""
    document = Api().openapi()
    root = {"$defs": document["components"]["schemas"]}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (name := f"route:{method.upper()}:{path}")
            yield from (f"{name} is for the role {role}" for role in operation["x-roles"])
            for parameter in operation.get("parameters", ()):
                yield f"{name} {'needs' if parameter['required'] else 'takes'} {parameter['name']}"
            for kind, body in operation.get("requestBody", {}).get("content", {}).items():
                yield f"{name} takes {kind}"
                for fact in _schema(body.get("schema", {}), f"{name}:body", root):
                    yield fact.partition(" is ")[0].replace(" always has ", " needs ")
            if answer := operation["responses"]["200"].get("content", {}).get("application/json"):
                yield from _schema(answer["schema"], f"{name}:answer", root)


def _schemas():
    for file in (ROOT / "docs/schemas").glob("*.schema.json"):
        schema = json.loads(file.read_text())
        yield from _schema(schema, f"schema:{file.name.partition('.')[0]}:", schema)
    call = CallDetail.model_json_schema(mode="serialization")
    yield from (f"output:/api/calls:.{field}" for field in call["properties"])


def _schema(node, name, root, above=()):
    """By the path of each field, so that the names of definitions may change."""
    kinds = set()
    for shape, seen in _shapes(node, root, above):
        kinds.update([shape["type"]] if isinstance(shape.get("type"), str) else shape.get("type", ["anything"]))
        values = [shape["const"]] if "const" in shape else shape.get("enum") or shape.get("examples", ())
        yield from (f"{name} may be {json.dumps(value)}" for value in values)
        if "enum" in shape:
            yield f"{name} is one of {' '.join(sorted(map(json.dumps, values)))}"
        for field, inner in shape.get("properties", {}).items():
            yield from _schema(inner, f"{name}.{field}", root, seen)
        yield from (f"{name} always has {field}" for field in shape.get("required", ()))
        for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(shape.get(keyword), dict):
                yield from _schema(shape[keyword], f"{name}{step}", root, seen)
    yield f"{name} is {' or '.join(sorted(kinds)) or 'as above'}"


def _shapes(node, root, above):
    if reference := node.get("$ref"):
        if reference not in above:
            target = root if reference == "#" else root["$defs"][reference.rpartition("/")[2]]
            yield from _shapes(target, root, (*above, reference))
    elif choices := node.get("anyOf") or node.get("oneOf"):
        for choice in choices:
            yield from _shapes(choice, root, above)
    else:
        yield node, above
