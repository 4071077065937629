"""Reading the shapes that a JSON Schema allows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Schema = Mapping[str, Any]

_COMBINING = ("allOf", "anyOf", "oneOf", "then", "else")
_ANYTHING: Schema = {}


def alternatives(schemas: Iterable[Any], root: Schema) -> Iterator[Schema]:
    """These schemas, and those that they combine or refer to within `root`. What cannot be read comes as `{}`."""
    pending, seen = list(schemas), set()
    for given in pending:
        shape = given if isinstance(given, Mapping) else _ANYTHING
        if isinstance(given, list):
            pending += given
        elif id(shape) not in seen:
            seen.add(id(shape))
            yield shape
            pending += parts(shape, root)


def parts(shape: Schema, root: Schema) -> list[Any]:
    """What one schema combines or refers to."""
    found = [shape[key] for key in _COMBINING if key in shape]
    if "$ref" in shape:
        document, *steps = str(shape["$ref"]).split("/")
        target: Any = root if document == "#" else None
        for step in steps:
            target = target.get(step) if isinstance(target, Mapping) else None
        found.append(target)
    return found
