"""Removing secrets from what is stored. The tool and the policy always get the real values."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from ledger._content.scanning import MASK as MASK
from ledger._content.scanning import Found
from ledger._content.scanning.binary import texts_in_bytes
from ledger._content.scanning.fields import MOST_LEARNED, Fields, learn
from ledger._content.scanning.literals import Literals, Span, is_plain
from ledger._content.scanning.looks import is_random
from ledger._content.scanning.names import Sign, sign_of
from ledger._content.scanning.running import starts_a_command
from ledger._content.scanning.search import has_hint, repeats_in, secrets_in
from ledger._content.values import NotStorableError, Snapshot, snapshot
from ledger._domain.event import Content
from ledger._domain.text import storable
from ledger._errors import ConfigurationError

_LONGEST_NAME = 200


class Redaction:
    """What counts as a secret: the built-in names and shapes (unless `defaults` is False), and those added here.

    `keys` are field names, matched whole, whatever their case and separators. `patterns` are regular
    expressions; if one has a group named `secret`, only that is hidden. A `SecretStr` is always hidden.
    """

    def __init__(
        self, *, keys: Iterable[str] = (), patterns: Iterable[str | re.Pattern[str]] = (), defaults: bool = True
    ) -> None:
        if isinstance(keys, str) or isinstance(patterns, str):
            raise ConfigurationError("a Redaction's keys and patterns must be lists, not one text")
        self._defaults = defaults
        self._keys = frozenset(map(_squeezed, keys))
        try:
            self._patterns = tuple(re.compile(pattern) for pattern in patterns)
        except re.error as error:
            raise ConfigurationError(f"the redaction pattern {error.pattern!r} is invalid: {error}") from None


class Redactor:
    """Applies a `Redaction`. The same value always gives the same result, in any process."""

    def __init__(self, settings: Redaction | bool = True) -> None:
        if isinstance(settings, bool):
            settings = Redaction(defaults=settings)
        elif not isinstance(settings, Redaction):
            raise ConfigurationError(f"redaction must be True, False or a Redaction, not {settings!r}")
        self._defaults, self._keys, self._patterns = settings._defaults, settings._keys, settings._patterns

    def text(self, text: str, known: Collection[str] = ()) -> str:
        """Storable text without secrets. `known` are values that are secret wherever they appear."""
        text = storable(text)
        if not (known or self._patterns or (self._defaults and has_hint(text.encode()))):
            return text
        if text and text in known:
            return MASK
        spans = self._found([text], ()).get(text, [])
        spans += [repeat[:2] for repeat in _repeats([text], known).get(text, ())]
        return _masked(text, spans)

    def value(
        self, frozen: Snapshot, known: set[str], names: Collection[str] = (), commands: Collection[str] = ()
    ) -> tuple[Any, bool]:
        """A copy without secrets, and whether there were any.

        `names` are further secret fields, and `commands` further fields that hold a shell command.
        What it finds is added to `known`, so that an output or error that echoes it is cleaned too.
        """
        if frozen.secrets:
            known.update(filter(None, frozen.secrets))
        custom = known or names or self._keys or self._patterns
        if not (custom or (self._defaults and (frozen.converted or has_hint(frozen.json)))):
            return frozen.value(), False
        holder = [frozen.value()]
        fields = Fields(lambda name: self._sign(name, names), known, commands, programs=self._defaults)
        fields.walk(holder)
        fields.commands.difference_update(frozen.secrets)
        encoded = list(texts_in_bytes(holder)) if frozen.converted else []
        fields.texts.update((text, None) for _, _, text in encoded)
        texts, keys = self._cleaned(fields, known), self._cleaned_keys(fields, known)
        for container, place, text in encoded:
            if text in texts:
                container[place] = texts[text]
        if texts or keys:
            _replace(holder, texts, keys)
        return holder[0], bool(fields.changed or texts or keys)

    def content(self, **fields: object) -> Content | None:
        """An event's content from a caller's arguments, leaving out those that are None."""
        content = {}
        for name, given in fields.items():
            if given is not None:
                try:
                    frozen = snapshot(storable(given) if isinstance(given, str) else given)
                except NotStorableError as error:
                    raise ConfigurationError(self.text(error.explain(name))) from None
                content[name] = self.value(frozen, set())[0]
        return content or None

    def hides(self, name: object, names: Collection[str]) -> bool:
        """Whether the name alone makes a field secret. Under a name such as `token`, the value decides."""
        return self._sign(name, names) >= Sign.CERTAIN

    def _sign(self, name: object, names: Collection[str]) -> Sign:
        if not isinstance(name, str) or len(name) > _LONGEST_NAME:
            return Sign.PLAIN
        if name in names or (self._keys and _squeezed(name) in self._keys):
            return Sign.DECLARED
        return sign_of(name) if self._defaults else Sign.PLAIN

    def _found(self, texts: list[str], commands: Collection[str]) -> dict[str, list[Span]]:
        """Where names, shapes and patterns show a secret, in each of the texts that has any."""
        found = secrets_in(texts) if self._defaults else {}
        for pattern in self._patterns:
            for text in texts:
                for match in pattern.finditer(text):
                    start, end = match.span("secret" if match.groupdict().get("secret") is not None else 0)
                    if start < end:
                        found.setdefault(text, []).append(Found(start, end, "declared"))
        spans = {}
        for text, secrets in found.items():
            literals = Literals(text, command=text in commands)
            spans[text] = [span for secret in dict.fromkeys(secrets) for span in literals.within(secret)]
        return spans

    def _cleaned(self, fields: Fields, known: set[str]) -> dict[str, str]:
        """Each text that holds a secret, and what it becomes."""
        texts = [text for text in fields.texts if text != MASK]
        spans = self._found(texts, fields.commands)
        # Learn first: what a later text gives away may stand bare in an earlier one.
        own = {text: _learn_from(text, found, known) for text, found in spans.items()}
        for text, repeats in _repeats(texts, known).items():
            found = spans.setdefault(text, [])
            hidden, literals = set(found), Literals(text, command=True)
            for repeat in repeats:
                start, end, _ = repeat
                secret = text[start:end]
                if (start, end) in hidden:
                    continue
                if text in fields.commands:
                    is_code = literals.within(repeat) != [(start, end)]
                else:
                    is_code = secret in own.get(text, ()) and _may_be_code(text, start, secret)
                if is_code:
                    # Calling a command a password must not hide it, here or in the call's targets.
                    known.discard(secret)
                else:
                    found.append((start, end))
        cleaned = {text: _masked(text, found) for text, found in spans.items()}
        cleaned.update((text, MASK) for text in known if text in fields.texts and text not in fields.commands)
        return {text: masked for text, masked in cleaned.items() if masked != text}

    def _cleaned_keys(self, fields: Fields, known: set[str]) -> dict[str, str]:
        keys = list(fields.keys)
        spans = self._found(keys, ())
        for key, repeats in _repeats(keys, [secret for secret in known if len(secret) >= 12]).items():
            spans.setdefault(key, []).extend(repeat[:2] for repeat in repeats)
        return {key: _masked(key, found) for key, found in spans.items() if found}


def _squeezed(name: str) -> str:
    return re.sub(r"[-_. ]", "", name).lower()


def _learn_from(text: str, spans: list[Span], known: set[str]) -> set[str]:
    """Add the secrets of a text to those known, and return those that are new."""
    learned: set[str] = set()
    for start, end in spans:
        if len(known) >= MOST_LEARNED:
            break
        # Plain words would be found in other prose too, and hiding them everywhere would shred the record.
        if not text[start:end].replace(" ", "").isalpha():
            learned.update(learn(text[start:end], known))
    return learned


def _may_be_code(text: str, start: int, secret: str) -> bool:
    return not is_random(secret) and (starts_a_command(text, start) or not is_plain(secret))


def _repeats(texts: list[str], known: Collection[str]) -> dict[str, list[Found]]:
    # Hiding a short value inside other text would shred that text, and give the value away.
    forms = {form for secret in known if len(secret) >= 4 for form in (storable(secret), repr(secret)[1:-1])}
    return repeats_in(texts, forms) if forms else {}


def _masked(text: str, spans: list[Span]) -> str:
    parts: list[str] = []
    at = 0
    for start, end in sorted(spans):
        if start > at or not parts:
            parts += (text[at:start], MASK)
        at = max(at, end)
    return "".join((*parts, text[at:]))


def _replace(value: Any, texts: dict[str, str], keys: dict[str, str]) -> None:
    for place, item in value.items() if type(value) is dict else enumerate(value):
        kind = type(item)
        if kind is str:
            if item in texts:
                value[place] = texts[item]
        elif kind is dict or kind is list:
            _replace(item, texts, keys)
    if keys and type(value) is dict and not keys.keys().isdisjoint(value):
        members = list(value.items())
        value.clear()
        for key, item in members:
            name = keys.get(key, key)
            value[f"{name}#{len(value)}" if name in value else name] = item
