"""How surely the name of a field, variable or flag says that its value is secret."""

from enum import IntEnum
from functools import lru_cache

from ledger._content.scanning import pattern

HINTS = (
    *("pass", "pw", "psk", "secret", "cred", "auth", "cookie", "token", "key", "salt", "-signature", "sessid"),
    *("jsessionid", "sig=", 'sig"', "_pat=", "_pat:", '_pat"', "appid=", 'appid"'),
)
"""Every name that is not plain holds one of these. The short ones count only at its end."""


class Sign(IntEnum):
    PLAIN = 0
    FAINT = 1
    """Any other key, such as `weatherKey`. In text it is like `POSSIBLE`. As a field it is more often an id."""
    POSSIBLE = 2
    """Only a random value is secret: `MAPS_KEY`, `sig`."""
    LIKELY = 3
    """The name has everyday meanings too: `token`, `authorization`."""
    CERTAIN = 4
    DECLARED = 5
    """The user or the tool said so, and the value has no say."""


# These may follow the telling word, as in API_KEY_PROD.
_SUFFIX = (
    r"\d+|v|prod|production|dev|development|staging|test|live|local|old|new|current|primary|secondary|"
    r"value|base|b|hex|raw|str|string|text|plain|plaintext|hash|data|confirm|confirmation"
)
# The first that matches the end of the name's words decides. A paging token is plain: hiding it would block a resume.
_SIGNS = (
    (
        Sign.PLAIN,
        r"\b(?:no|has|is|use|ask|prompt|show|forgot|existing|pull) (?:api )?\w+|\bold ?pwd|"
        r"(?:page|next|progress|paging|pagination|continuation|cursor|sync|resume|idempotency) ?token|"
        r"\b(?:eos|bos|pad|unk|sep|cls|mask|stop|cancel|cancellation|per|first) token|"
        r"\b(?:first|second|third|last|final|one|two|single|multi|by|render|forward|backward|low|high|must) pass|"
        r"(?:routing|pub|public|publishable|site|cache|foreign|sort|partition|idempotency|"
        r"object|storage|row|host|socket) key",
    ),
    (
        Sign.CERTAIN,
        r"pass ?(?:word|wd|phrase|code)|secret|(?:\w |\bdb|ssh|store|key|require|user|root|admin)(?:pass|pwd|pw)|"
        r"\bpwd|\bpsk|masterauth|"
        r"(?:api|private|priv|access|secret|signing|encryption|account|master|shared|preshared) ?keys?|"
        r"(?:access|auth|api|refresh|bearer|bot|session|security|secret|private|personal|admin|vault|github) ?token",
    ),
    (Sign.LIKELY, r"token|passw(?:or)?ds|secrets|credentials?|authorization|cookies?|\b(?:pass|pw|creds)"),
    (
        Sign.POSSIBLE,
        r"\b(?:auth|sig|amz signature|goog signature|pat|salt|appid)|(?:jsession|phpsess)id|"
        r"(?:app|application|auth|client|consumer|service|role|admin|license|licence|subscription|server|deploy|write|"
        r"ingest|integration|functions|hmac|aes|jwt|fernet|crypto|cipher|session|webhook|ssh|tls|ssl|"
        r"openai|anthropic|azure|aws|google|maps|stripe|sendgrid|mailgun|twilio) ?key",
    ),
)
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"


def words_of(name: str) -> list[str]:
    return [word.lower() for word in pattern(_WORD).findall(name)]


@lru_cache(maxsize=4096)
def sign_of(name: str) -> Sign:
    if name.endswith("-") or not any(map(f'{name.lower()}"'.__contains__, HINTS)):
        return Sign.PLAIN
    words = words_of(name)
    while len(words) > 1 and pattern(_SUFFIX).fullmatch(words[-1]):
        words.pop()
    spoken = " ".join(words[-4:])
    sign = next((sign for sign, ending in _SIGNS if pattern(rf"(?:{ending})\Z").search(spoken)), None)
    # In the environment, a key with a service's name before it is that service's credential.
    if sign is None and words[-1:] == ["key"] and (len(words) > 1 or name in ("KEY", "--key")):
        return Sign.POSSIBLE if name.isupper() else Sign.FAINT
    return sign or Sign.PLAIN
