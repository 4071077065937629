"""What a value looks like: a secret, or something that only stands where one might."""

from ledger._content.scanning import pattern
from ledger._content.scanning.names import Sign, sign_of, words_of

JUDGED = 256
"""A value is judged by this many of its first characters."""
_SAMPLED = 64  # Enough to tell letters from noise.

_STAND_IN = r"""(?x)
    \$[({] | ` | \{[{%] | [<{]%[=\ ] | \#\{ | %[({] | @\{ | \\\(         # a substitution or a template
  | (?: \$(?:[A-Z_][A-Z0-9_]*|[A-Za-z_][A-Za-z_.:>-]*\d?|\d) | %\w+% | %[a-z] | [:@][A-Za-z_]+ | __\w+__
      | 0x[\dA-Fa-f]{1,8}U?L? | \{[\w.\[\]'"()!:\ ]*\} | <[^<>]*> | \[[A-Za-z_\ -]*\] | [\W_]*
      | !(?:Ref|Sub|GetAtt|vault|secret|env)
      | (?i: true|false|yes|no|on|off|null|none|nil|undefined|n/a|todo|tbd|redacted|hidden|masked|required|optional
           | empty|unset|missing|invalid|expired|string\??|placeholder|include|omit|same-origin|inherit
           | (?:your|insert|enter|replace|paste)[-_\ ][a-z_\ -]+ | [a-z_-]+[-_]here
           | [a-z_-]{0,12}(?:x{4,}|\*{3,}\w{0,4}) | x{3} | [\w-]{0,16}(?:\.\.\.|…)\w{0,4} )
    )\Z
  | (?:~|\.\.?|\$[A-Z_]+)/ | /[a-z][a-z._-]+(?:/|\Z) | /Users/ | [A-Z]:\\ | [a-z_.-]+/\Z      # where a secret is kept
  | [\w./-]{1,80}\.(?:pem|key|crt|p12|json|txt|ya?ml|env|py)\Z
  | (?:https?|op|file|s3|vault|ssm)://  | arn:aws | (?:env|file|vault|ref|secretref): | projects/ | os\.environ/
"""
_REFERENCE = r"""(?x)
    \$\{[A-Za-z_][\w.]*\} | \$?\{\{[ ][^{}]+[ ]\}\} | \$?\{\{[A-Za-z_][A-Za-z_.:/-]*\}\} | <%=[ ][^%]+[ ]%>
  | \$(?:[A-Z_]+|[A-Z][A-Z\d]*(?:_[A-Z][A-Z\d]*)+) | %[A-Z_]+%
"""
_SWITCH = r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))|[A-Z](?=[A-Z][a-z](?![a-z]))"
_MIXED = r"[A-Za-z][-_.]?\d|\d[-_.]?[A-Za-z]|\w[!@#$%^&*+~]|[!@#%^+~]\w|[A-Za-z]=\Z"
_TYPE_OR_STANDARD = (
    r"(?i)(?:u?int|float|[uif]|utf-?|sha-?|md|base|aes-?|[hre]s|oauth|v|x|ed|pbkdf|argon)[\d.]+[a-z]{0,2}"
)


def stands_in(value: str) -> bool:
    """It is a reference, a placeholder or a setting."""
    value = value[:JUDGED]
    return pattern(_STAND_IN).match(value) is not None and not _is_dressed_up(value)


def is_reference(value: str) -> bool:
    """All of it names a variable, in a way that nobody would choose for a password."""
    return len(value) <= JUDGED and pattern(_REFERENCE).fullmatch(value) is not None


def _is_dressed_up(value: str) -> bool:
    """It has the signs of a variable or a placeholder around what is no name: `$Welcome1`, `<Xk9pQ2mv>`."""
    inner = pattern(r"[$%<{:@]([A-Za-z\d!@#%^&*+~-]{6,})[>}]?").fullmatch(value)
    if not inner or is_reference(value) or sign_of(word := pattern(r"(?:%|![rsa])\Z").sub("", inner[1])):
        return False
    return is_mixed(word) and (not word.isalpha() or len(pattern(r"[A-Z]").findall(word)) > len(word) / 3)


def is_random(value: str) -> bool:
    """It changes between letters, digits and cases more often than any name does."""
    value = value[:_SAMPLED]
    return len(value) >= 8 and len(pattern(_SWITCH).findall(value)) >= max(3, len(value) // 10)


def is_mixed(value: str) -> bool:
    """It is no word: it has digits or signs among its letters, as passwords do."""
    value = value[:_SAMPLED]
    mixed = pattern(_MIXED).search(value) and not pattern(_TYPE_OR_STANDARD).fullmatch(value)
    return bool(mixed) or is_random(value)


def is_unlike_a_program(word: str) -> bool:
    """Programs and their paths are named in lower case. `Kp2` and `x9fQ` are parts of a password."""
    if "/" in word or "=" in (word.rstrip("=") if is_random(word) else word):
        return False
    return bool(pattern(r"[A-Z]").search(word)) and (is_mixed(word) or bool(pattern(r"[a-z][A-Z]").search(word)))


def is_secret(name: str, sign: Sign, value: str, *, literal: bool) -> bool:
    """Whether a value in text is a secret. If it is not known to be a `literal`, it may be prose or code."""
    value = value[:JUDGED]
    if sign is Sign.FAINT:
        return len(value) >= 20 and _is_key(value) and not pattern(r"[.:]|[a-z]{3}/|\A\w{8}-\w{4}-").search(value)
    if sign is Sign.POSSIBLE:
        login = name.lower().endswith("auth") and pattern(r"[\w.@-]+[:/][^/]+").fullmatch(value) and is_mixed(value)
        return _is_key(value) or (bool(login) and not stands_in(value))
    if stands_in(value):
        return False
    if sign is Sign.CERTAIN and literal:
        return len(value) > 2 and not _describes(name, value)
    if " " in value or len(value) < 6 or _is_address(value):
        return False
    if name.lower().endswith("token") and not pattern(r"[\w+/=.~:%|-]+").fullmatch(value):
        return False  # A lexer's.
    if value.isdigit():
        return sign is Sign.CERTAIN
    return (is_mixed(value) or (literal and ("-" in value or len(value) >= 20))) and not _describes(name, value)


def is_secret_field(sign: Sign, value: str) -> bool:
    """A field's name was chosen for its value, so it is believed more readily than a word in text."""
    if sign is Sign.CERTAIN:
        return not is_reference(value)
    value = value[:JUDGED]
    if sign is Sign.POSSIBLE:
        return _is_key(value)
    if stands_in(value):
        return False
    everyday = r"[A-Z]{1,6}|[a-z]{1,2}[A-Z]{3}|\s.*|approved|denied|pending|granted|(?:[\w,.']+ ){2,}.*"
    return not (pattern(everyday).fullmatch(value) or _is_address(value))


def _is_key(value: str) -> bool:
    return bool(pattern(r"[\w+/=%.:~-]{16,}").fullmatch(value)) and is_random(value) and not stands_in(value)


def _is_address(value: str) -> bool:
    """A token on a blockchain is named by a public address."""
    return len(value) == 42 and value.startswith("0x")


def _describes(name: str, value: str) -> bool:
    """The value is a label, a message, or the name of the place that holds the secret."""
    if " " in value:
        about = r"(?i)\b(?:passw|secret|token|key|credential)|\A[A-Z][a-z]* (?:.* )?(?:the|to|is|be|not|of|for|your)\b"
        return not is_mixed(value) and bool(pattern(about).search(value) or not value.isascii())
    if pattern(r"[A-Z][A-Z0-9]*(?:_[A-Z]+)+|[Xx](?:-[A-Za-z]+)+").fullmatch(value) and sign_of(value):
        return True
    if ("_" in name and value.endswith(f"/{name}")) or value.startswith(("required|", "nullable|")):
        return True
    # As in PASSWORD = "password" or "apiKey": "API-Key". A default, as in DB_PASSWORD=password, is still a secret.
    return pattern(r"[A-Za-z_:-]+").fullmatch(value) is not None and words_of(value) == words_of(name)
