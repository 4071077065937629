"""Removing secrets from what is stored. The tool and the policy always get the real values."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache, partial
from typing import Any

from ledger._content.values import NotStorableError, Snapshot, snapshot
from ledger._domain.event import Content
from ledger._domain.text import storable
from ledger._errors import ConfigurationError

MASK = "[REDACTED]"

# A name is secret if it ends in one of these. A paging token is not, and hiding it would block a resume.
_NAME = (
    r"(?:passw(?:or)?ds?|passphrase|(?<=;)pwd|secrets?|credentials?|authorization|cookies?"
    r"|(?<!page)(?<!page_)(?<!next)(?<!next_)(?<!progress)token"
    r"|(?:api|private|access|secret|signing|encryption|account)[-_. ]?keys?)"
)
_VALUE = r"""(?:b(?=["']))?(?P<secret>\\?"[^"\n]{1,4096}"|'[^'\n]{1,4096}'|(?:(?:bearer|basic|token) +)?[^\s"'&,;]+)"""
_START = r"(?<![A-Za-z0-9])"
_NAME_HINTS = ("pass", "pwd", "secret", "credential", "authorization", "cookie", "token", "key")
# Each shape, after the words of which text must hold one, in lower case, to match. Most text holds none.
_SHAPES = (
    (("private key",), r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----[\s\S]*?(?:-----END [A-Z ]{0,45}-----|\Z)"),
    (("sk-", "k_live", "k_test"), rf"{_START}(?:sk-[\w-]{{16,}}|[sr]k_(?:live|test)_\w{{10,}})"),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), rf"{_START}(?:gh[pousr]|github_pat)_\w{{20,}}"),
    (("glpat-", "whsec_", "xox"), rf"{_START}(?:glpat-|whsec_|xox[abeprs]-)[\w-]{{10,}}"),
    (("akia", "asia", "aiza"), rf"{_START}(?:A[KS]IA[A-Z0-9]{{16}}\b|AIza[\w-]{{30,}})"),
    (("hf_", "npm_"), rf"{_START}(?:hf|npm)_[A-Za-z0-9]{{30,}}"),
    (("eyj",), r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"),
    (("://",), r"""://(?!git@)(?P<secret>[^/\s"'<>?#]{1,1024})@"""),
    (("://",), r"""://(?P<secret>[^/\s"'<>?#:@\[]{1,256}:(?!\d+[/?#])[^\s"'<>@]{1,256})@"""),
    (("cookie:", "authorization:"), r"(?i)\b(?:cookie|authorization): *(?P<secret>[^\r\n\"']+)"),
    (("bearer",), r"(?i)\bbearer +(?P<secret>(?=[a-z]{0,64}[\d_.~+/=-]\w)[\w.~+/=-]{8,})"),
    (_NAME_HINTS, rf"""(?i)(?=[pscate]){_NAME}\\?["']? {{0,3}}(?:=(?!=)|:) {{0,3}}{_VALUE}"""),
    (_NAME_HINTS, rf"--(?<!\S--)(?i:[\w-]{{0,30}}{_NAME} +(?!-){_VALUE})"),
)
_HINTS = tuple(dict.fromkeys(hint for hints, _ in _SHAPES for hint in hints))
_MOST_LEARNED = 64


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    return re.search(rf"(?i){_NAME}\Z", name) is not None


def _hints_in(text: str) -> set[str]:
    return set(filter(text.lower().__contains__, _HINTS))


def _squeezed(name: str) -> str:
    return re.sub(r"[-_. ]", "", name).lower()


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
    """Applies a `Redaction`."""

    def __init__(self, settings: Redaction | bool = True) -> None:
        if isinstance(settings, bool):
            settings = Redaction(defaults=settings)
        elif not isinstance(settings, Redaction):
            raise ConfigurationError(f"redaction must be True, False or a Redaction, not {settings!r}")
        self._defaults, self._keys, self._patterns = settings._defaults, settings._keys, settings._patterns

    def text(self, text: str, known: Collection[str] = ()) -> str:
        """Storable text without secrets. `known` are values that are secret wherever they appear."""
        return self._scrub(text, known, _mask)

    def _scrub(self, text: str, known: Collection[str], mask: Callable[[re.Match[str]], str]) -> str:
        for secret in sorted(known, key=len, reverse=True) if known else ():
            # Hiding a short value inside other text would shred that text, and give the value away.
            if len(secret) >= 4 or text == secret:
                text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
        if self._defaults and (found := _hints_in(text)):
            for hints, shape in _SHAPES:
                if not found.isdisjoint(hints):
                    text = re.sub(shape, mask, text)
        for pattern in self._patterns:
            text = pattern.sub(mask, text)
        return storable(text)

    def value(self, frozen: Snapshot, known: set[str], names: Collection[str] = ()) -> tuple[Any, bool]:
        """A copy without secrets, and whether there were any. `names` are further secret fields.

        What it finds is added to `known`, so that an output or error that echoes it is cleaned too.
        """
        value = frozen.value()
        if frozen.secrets:
            known.update(filter(None, frozen.secrets))
        custom = known or names or self._keys or self._patterns
        if not custom and not (self._defaults and len(frozen.json) > 8 and _hints_in(frozen.json.decode())):
            return value, False
        named = self._by_name(value, known, names)
        before = len(known)
        cleaned = self._by_text(named, known)
        if len(known) > before:  # What a later text gave away may stand bare in an earlier one.
            cleaned = self._by_text(cleaned, known)
        return cleaned, cleaned != value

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
        if not isinstance(name, str) or len(name) > 200:
            return False
        added = bool(self._keys) and _squeezed(name) in self._keys
        return added or name in names or (self._defaults and _is_secret_name(name))

    def _by_name(self, value: Any, known: set[str], names: Collection[str]) -> Any:
        if type(value) is dict:
            # Environments and headers often come as {"name": …, "value": …}.
            pair = "value" in value and self.hides(value.get("name", value.get("key")), names)
            return {
                key: _hidden(item, known)
                if self.hides(key, names) or (pair and key == "value")
                else self._by_name(item, known, names)
                for key, item in value.items()
            }
        if type(value) is list:
            if len(value) == 2 and type(value[1]) is str and self.hides(value[0], names) and " " not in value[0]:
                return [value[0], _hidden(value[1], known)]
            return [
                _hidden(item, known)
                if type(flag) is str and flag.startswith("--") and self.hides(flag, names)
                else self._by_name(item, known, names)
                for flag, item in zip([None, *value], value, strict=False)
            ]
        return value

    def _by_text(self, value: Any, known: set[str]) -> Any:
        if type(value) is str:
            return value if value == MASK else self._scrub(value, known, partial(_mask, learned=known))
        if type(value) is list:
            return [self._by_text(item, known) for item in value]
        if type(value) is dict:
            members: dict[str, Any] = {}
            for key, item in value.items():
                name = self.text(key, [secret for secret in known if len(secret) >= 12])
                members[f"{name}#{len(members)}" if name in members else name] = self._by_text(item, known)
            return members
        return value


def _hidden(value: Any, known: set[str]) -> Any:
    if value is None or type(value) is bool or value == "":
        return value
    if type(value) is dict or type(value) is list:
        for item in value.values() if type(value) is dict else value:
            _hidden(item, known)
    else:
        _learn(str(value), known)
    return MASK


def _learn(secret: str, known: set[str]) -> None:
    # "Bearer abc" and "user:abc" may come back as just "abc".
    for part in (secret, secret.rpartition(" ")[2], secret.partition(":")[2]):
        if 6 <= len(part) <= 4096 and len(known) < _MOST_LEARNED and MASK not in part:
            known.add(part)


def _mask(found: re.Match[str], learned: set[str] | None = None) -> str:
    start, end = found.span("secret" if found.groupdict().get("secret") is not None else 0)
    if start == end:
        return found[0]
    text = found.string
    quote = text[start] if end - start > 2 and text[start] == text[end - 1] and text[start] in "\"'" else ""
    secret = text[start + len(quote) : end - len(quote)]
    # A plain word after "password:" is more likely prose, and hiding it everywhere would shred the record.
    if learned is not None and not secret.replace(" ", "").isalpha():
        _learn(secret, learned)
    return f"{text[found.start() : start]}{quote}{MASK}{quote}{text[end : found.end()]}"
