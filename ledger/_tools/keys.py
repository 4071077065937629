"""A tool's own idempotency key: a template such as `refund:{order}`, filled from the validated input."""

import json
import re
from typing import Any

from ledger._errors import ConfigurationError

_FIELD = re.compile(r"\{([^\s{}.:!\[\]]+(?:\.[^\s{}.:!\[\]]+)*)\}")


def fields_of(template: object) -> list[str]:
    """The parameters that a template names. One with none would let its tool run only once, ever."""
    paths = _FIELD.findall(template) if isinstance(template, str) else []
    if not paths or {"{", "}"} & set(_FIELD.sub("", str(template))):
        raise ConfigurationError(
            f'its key must be text that names fields of the input, as in "refund:{{order}}" or '
            f'"mail:{{user.id}}", not {template!r}'
        )
    return [path.partition(".")[0] for path in paths]


def key_of(template: str, given: dict[str, Any]) -> str:
    """Raises `LookupError`, naming the field, if one is absent or null. Running with no key could pay twice."""

    def spelled(field: re.Match[str]) -> str:
        value: Any = given
        for name in field[1].split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is None or value == "":
            raise LookupError(field[1])
        if isinstance(value, str):
            return value
        whole = type(value) is float and value.is_integer()
        return json.dumps(int(value) if whole else value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))

    return _FIELD.sub(spelled, template)
