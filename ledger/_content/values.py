"""Turning Python values into JSON exactly, or refusing them by name.

Encoders do not do this for us: they turn NaN into null, merge the keys 1 and "1", and round large integers.
"""

import dataclasses
import gc
import math
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from json import dumps
from pathlib import PurePath
from typing import Any, NamedTuple, cast
from uuid import UUID

import orjson
from pydantic import BaseModel, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from ledger._domain.text import label, storable

MAX_BYTES = 32 * 1024 * 1024
"""The most that one input or output may take as JSON."""
MAX_DEPTH = 100


class NotStorableError(ValueError):
    """The value has no exact JSON form."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path: list[str | int] = []

    def explain(self, root: str) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{label(step)}" for step in self.path[::-1][:8])
        return f"{root}{''.join(steps)}{'…' if len(self.path) > 8 else ''} {self.problem}"


class Snapshot(NamedTuple):
    """A value frozen as JSON, and the text of each `SecretStr` that it held."""

    json: bytes
    secrets: tuple[str, ...] = ()
    consumed: bool = False
    """Freezing used up an iterator in the original."""
    converted: bool = False
    """The value had no exact JSON form, and this is the nearest."""

    def value(self) -> Any:
        """A fresh copy, which its holder may change."""
        return orjson.loads(self.json)

    def canonical(self) -> bytes:
        """Stored fingerprints are made of this. orjson would not do: its releases spell large floats differently."""
        return dumps(self.value(), sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


_LARGE = 32 * 1024
_NULL = Snapshot(b"null")
_PLAIN = frozenset({str, int, bool, type(None)})
"""What the encoder either spells exactly or refuses. Most inputs are a mapping of these, and need no walk."""


def snapshot(value: object, *, max_bytes: int = MAX_BYTES, validated: bool = False) -> Snapshot:
    """Freeze a value, or raise `NotStorableError`.

    `validated` is for what a contract made of JSON, which is shown to policies: a decimal becomes a number
    where that is exact, and a set or any other type gets the form that pydantic gives it.
    """
    if value is None:
        return _NULL
    if type(value) is Snapshot:
        return value
    if type(value) is dict and _PLAIN.issuperset(map(type, value.values())):
        try:
            if len(json := orjson.dumps(value)) <= max_bytes:
                return Snapshot(json)
        except orjson.JSONEncodeError:
            pass  # The walk says what is wrong, and where.
    return _frozen(_Walk(max_bytes, validated), value)


def _frozen(walk: "_Walk", value: object) -> Snapshot:
    try:
        json = orjson.dumps(walk.plain(value, 0))
    except NotStorableError:
        raise
    except Exception as error:  # The value's own methods ran, and they may raise anything.
        raise NotStorableError(f"could not be read: {type(error).__name__}") from error
    if len(json) > walk.max_bytes:
        raise walk.too_large()
    return Snapshot(json, tuple(walk.secrets), walk.consumed)


def converted(value: object, *, max_bytes: int = MAX_BYTES) -> Snapshot:
    """The nearest JSON form of a value that has no exact one. It is still refused if it is lazy or past a limit."""
    return _frozen(_Converting(max_bytes, False), value)._replace(converted=True)


def unconverted(value: Any) -> Any:
    """With the bytes put back. The rest of a conversion is undone by validating against the type."""
    if type(value) is dict and value.keys() == {"base64"} and type(value["base64"]) is str:
        return b64decode(value["base64"])
    if type(value) is dict:
        return {key: unconverted(item) for key, item in value.items()}
    return [unconverted(item) for item in value] if type(value) is list else value


def is_large(value: object) -> bool:
    """Whether handling it would take more than a few milliseconds. Finding out runs none of the value's own code."""
    if type(value) is bytes or value is None:
        return value is not None and len(value) >= _LARGE
    room, waiting = _LARGE, [value]
    while waiting and room > 0:
        kind = type(item := waiting.pop())
        if kind is str or kind is bytes:
            room -= len(cast(str, item))
        elif issubclass(kind, (dict, list, tuple, set, frozenset, BaseModel)) or dataclasses.is_dataclass(kind):
            waiting += (members := gc.get_referents(item))
            room -= 32 * len(members)
    return room <= 0


class _Walk:
    __slots__ = ("consumed", "max_bytes", "reached", "secrets", "seen", "size", "validated")

    def __init__(self, max_bytes: int, validated: bool) -> None:
        self.max_bytes = max_bytes
        self.validated = validated
        self.size = 0  # Never more than the size as JSON.
        self.reached = 0
        self.consumed = False
        self.secrets: list[str] = []
        # Each container is walked once, so a small value that repeats itself cannot take for ever.
        self.seen: dict[int, tuple[object, Any, int, int] | None] = {}

    def too_large(self) -> NotStorableError:
        return NotStorableError(f"is larger than the limit of {self.max_bytes // 2**20} MiB")

    def plain(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            self.size += len(value)
            if self.size > self.max_bytes:
                raise self.too_large()
            if not value.isascii():
                try:
                    value.encode()
                except UnicodeEncodeError:
                    raise NotStorableError("holds a lone surrogate, which is not text") from None
        elif kind is int:
            if not -(2**63) <= value < 2**64:
                raise NotStorableError("is an integer beyond 64 bits; pass it as text")
        elif kind is float:
            if not math.isfinite(value):
                raise NotStorableError(f"is {'NaN' if math.isnan(value) else 'infinite'}, which JSON cannot hold")
        elif kind is dict or kind is list or kind is tuple:
            return self._container(value, depth)
        elif value is not None and kind is not bool:
            return self._container(value, depth) if _is_container(value) else self.plain(self._scalar(value), depth)
        return value

    def _container(self, value: Any, depth: int) -> Any:
        if id(value) in self.seen:
            known = self.seen[id(value)]
            if known is None:
                raise NotStorableError("holds itself (a cycle)")
            _, copy, size, height = known
            self.size += size
        else:
            self.seen[id(value)] = None
            before, outer, self.reached = self.size, self.reached, depth + 1
            copy = self._members(value, depth + 1) if depth < MAX_DEPTH else None
            height, self.reached = self.reached - depth, outer
            self.seen[id(value)] = (value, copy, self.size - before, height)
        self.reached = max(self.reached, depth + height)
        if self.reached > MAX_DEPTH:
            raise NotStorableError(f"is nested deeper than the limit of {MAX_DEPTH} levels")
        if self.size > self.max_bytes:
            raise self.too_large()
        return copy

    def _members(self, value: Any, depth: int) -> Any:
        if type(value) is not dict:
            if isinstance(value, BaseModel):
                return self.plain(self._fields(value), depth - 1)
            if dataclasses.is_dataclass(value):
                value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        self.size += 1 + len(value)
        if self.size + len(value) > self.max_bytes:
            raise self.too_large()
        step: Any = None
        try:
            if isinstance(value, list | tuple):
                items = []
                for step, item in enumerate(value):  # noqa: B007
                    items.append(self.plain(item, depth))
                return items
            members = {}
            for key, item in value.items():
                step = None
                name = self.plain(key, depth) if type(key) is str else self._key(key, depth)
                step = name
                members[name] = self.plain(item, depth)
            return members
        except NotStorableError as error:
            if step is not None:
                error.path.append(step)
            raise

    def _fields(self, model: BaseModel) -> Any:
        if not self.validated:
            return model.model_dump(by_alias=True, warnings=False)
        from pydantic import RootModel  # A hook meets no model, and pays for each import.

        # A policy must see what the tool gets, not what the model's serializers choose to show.
        if isinstance(model, RootModel):
            return model.root
        fields = {field.alias or name: getattr(model, name) for name, field in type(model).model_fields.items()}
        return {**(model.model_extra or {}), **fields}

    def _key(self, key: object, depth: int) -> str:
        if isinstance(key, str) or self.validated:
            return str(self.plain(key, depth))
        raise NotStorableError(f"has a key of type {type(key).__name__}; keys must be text")

    def _scalar(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, SecretStr | SecretBytes):
            secret = value.get_secret_value()
            self.secrets.append(secret if isinstance(secret, str) else secret.decode(errors="backslashreplace"))
            return self.secrets[-1]
        if isinstance(value, Decimal):
            return self._decimal(value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int | float):
            return int(value) if isinstance(value, int) else float(value)
        if isinstance(value, UUID | PurePath) or _is_url(value):
            return str(value)
        if self.validated and isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if self.validated and isinstance(value, Iterator):
            self.consumed = True
            return list(islice(value, self.max_bytes))
        if self.validated or isinstance(value, date | time | timedelta):
            return to_jsonable_python(value, fallback=lambda other: f"<{type(other).__name__}>")
        raise NotStorableError(f"is of type {type(value).__name__}, which has no JSON form")

    def _decimal(self, value: Decimal) -> str | float:
        if not value.is_finite():
            raise NotStorableError(f"is Decimal({str(value)!r}), which JSON cannot hold")
        return float(value) if self.validated and Decimal(repr(float(value))) == value else str(value)


class _Converting(_Walk):
    __slots__ = ()

    def plain(self, value: Any, depth: int) -> Any:
        if isinstance(value, bytes | bytearray):
            try:
                value = value.decode()
            except UnicodeDecodeError:
                value = {"base64": b64encode(value).decode()}
        elif isinstance(value, set | frozenset):
            value = sorted(value, key=repr)
        elif type(value) is str:
            value = storable(value)
        elif isinstance(value, float) and not math.isfinite(value):
            value = dumps(value)
        elif isinstance(value, int) and not -(2**63) <= value < 2**64:
            value = str(Decimal(value))
        elif isinstance(value, Mapping) and not all(type(key) is str for key in value):
            value = self._with_text_keys(value, depth)
        return super().plain(value, depth)

    def _with_text_keys(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, item in value.items():
            name = self.plain(key, depth + 1)
            if type(name) is not str:  # Bytes stay legible, so that redaction can read them.
                name = dumps(unconverted(name), default=lambda data: data.decode(errors="replace"))
            members[f"{name}#{len(members)}" if name in members else name] = item
        return members

    def _scalar(self, value: Any) -> Any:
        if isinstance(value, Iterator | AsyncIterator):
            raise NotStorableError(f"is of type {type(value).__name__}, which would do its work after the call")
        try:
            return super()._scalar(value)
        except NotStorableError:
            if isinstance(value, Collection):
                return list(value)
            return to_jsonable_python(value, fallback=lambda other: f"<{type(other).__name__}>")


def _is_container(value: object) -> bool:
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return is_record or isinstance(value, Mapping | list | tuple | BaseModel)


def preview(value: object, depth: int = 3) -> Any:
    """A small storable likeness of a value that could not be stored."""
    if isinstance(value, str):
        return storable(str.__str__(value)[:2000])
    if value is None or type(value) is bool:
        return value
    if type(value) is int:
        return value if abs(value) < 2**63 else str(value) if abs(value) < 10**100 else "<int>"
    if type(value) is float:
        return value if math.isfinite(value) else f"<{value}>"
    if type(value) is dict and depth:
        return {str(preview(key, 0)): preview(item, depth - 1) for key, item in islice(value.items(), 16)}
    if (type(value) is list or type(value) is tuple) and depth:
        return [preview(item, depth - 1) for item in value[:16]]
    return f"<{type(value).__name__}>"


def _is_url(value: object) -> bool:
    # Importing pydantic's URL types is slow, and a hook has no time to spare.
    return any(kind.__module__ == "pydantic.networks" for kind in type(value).__mro__)


def likeness(value: Any, *, max_bytes: int = MAX_BYTES) -> Any:
    """A parsed value itself if it can be stored; else with what cannot spelled out as text; else a preview."""
    with suppress(NotStorableError):
        snapshot(value, max_bytes=max_bytes)
        return value
    with suppress(NotStorableError, RecursionError):
        return snapshot(_as_text(value), max_bytes=max_bytes).value()
    return preview(value)


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    if isinstance(value, str):
        return storable(value)
    try:
        snapshot(value)
    except NotStorableError:
        return dumps(value)
    return value
