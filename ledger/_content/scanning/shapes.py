"""Secrets that their own form, or the fixed words around them, give away."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ledger._content.scanning import Found, pattern
from ledger._content.scanning.looks import is_mixed, is_random, stands_in


def _is_generated(value: str) -> bool:
    """Unlike the branch `sk-fix-the-redirect`, or the placeholder `ghp_xxxxxxxx`."""
    return is_random(value) or bool(pattern(r"(?!.*(?i:xxxx|your))(?:.*[-_.])?[A-Za-z0-9]{16}").match(value[:64]))


def _is_given(value: str) -> bool:
    return not stands_in(value)


def _is_login(value: str) -> bool:
    """The user part of a URL: a name with a password, or a token in place of both."""
    user, colon, password = value.partition(":")
    if not colon:
        return len(user) >= 16 and _is_generated(user) and _is_given(user)
    example = user.lower() in ("user", "username") and password.lower() in ("pass", "password")
    return not example and _is_given(password)


class Shape(NamedTuple):
    hints: tuple[str, ...]
    form: str
    """Matched where the hint starts. If it has groups, the last that matched is the secret."""
    holds: Callable[[str], bool] = _is_given

    def __call__(self, text: str, start: int, end: int) -> Iterator[Found]:
        found = pattern(self.form).match(text, start)
        if found and self.holds(found[found.lastindex or 0]):
            start, end = found.span(found.lastindex or 0)
            if "$" in text[start:end] and "://" in self.hints:
                start = text.find(":", start, end) + 1 or start  # The user may be a variable, and the password not.
            yield Found(start, end, "quoted" if text[start - 1 : start] in ("'", '"') else "bare")


_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))"
_STRING = r"""(?:"([^"\n]{1,256})"|'([^'\n]{1,256})')"""
_WORD = r"""(?:"([^"\n]{1,256})"|'([^'\n]{1,256})'|([^\s"'`;&|<>()]{1,256}))"""


def _key(prefixes: str, body: str) -> Shape:
    """A provider's key, by its prefixes."""
    starts = "|".join(map(re.escape, prefixes.split()))
    return Shape(tuple(prefixes.lower().split()), rf"{_START}(?:{starts}){body}", _is_generated)


SHAPES = (
    _key("sk-", r"[\w-]{16,512}"),
    _key("sk_live_ sk_test_ rk_live_ rk_test_ whsec_ sq0atp- sq0csp- shpat_ shpss_ shpca_ shppa_", r"[\w+/=-]{10,512}"),
    _key("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{20,512}"),
    _key("glpat- glrt- gldt- glptt- xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xoxc- xapp-", r"[\w-]{10,512}(?:\.\w+\.\w+)?"),
    _key("AKIA ASIA", r"[A-Z0-9]{16}\b"),
    _key("AIza GOCSPX- ya29. 1//0", r"[\w-]{24,4096}(?:\.[\w-]{16,4096})*"),
    _key("hf_ npm_ gsk_ r8_ xai- pplx- ntn_ lin_api_ sbp_ nfp_ rubygems_ dapi", r"[A-Za-z0-9]{30,512}"),
    _key("dop_v1_ doo_v1_ dckr_pat_ glsa_ glc_ sntrys_ sntryu_ lsv2_ pcsk_ tvly- nvapi- figd_", r"[\w+/=-]{24,1024}"),
    _key("pypi-AgE xkeysib- PMAK- NRAK- tskey- pul- sb_secret_ pscale_pw_ pscale_tkn_ ATATT3", r"[\w=-]{24,1024}"),
    _key("hvs. hvb. dp.pt. dp.st. AGE-SECRET-KEY-1", r"[\w.-]{24,1024}(?<!\.)"),
    _key("SG.", r"[\w-]{16,32}\.[\w-]{16,64}"),
    Shape(("eyj",), r"(?:(?<![\w-])|(?<=\\[nt]))eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*(?:\.[\w-]+\.[\w-]+)?"),
    Shape((":aa",), r"(?<=\d{8}):(AA[\w-]{32,34})(?![\w-])"),  # A Telegram bot.
    Shape(
        ("$2a$", "$2b$", "$2y$", "$6$", "$argon2", "$apr1$"),
        r"\$\w+\$(?:[\w./=,+]{1,40}\$){1,3}([\w./+]{20,256})",
        is_random,
    ),
    Shape(("hooks.slack.com/",), r"hooks\.slack\.com/\w{1,16}/\w{1,32}/\w{1,32}/([\w/]{8,256})", _is_generated),
    Shape(("/api/webhooks/",), r"/api/webhooks/\d{1,32}/([\w-]{16,256})", _is_generated),
    Shape(("/incomingwebhook/",), r"/IncomingWebhook/([\w/-]{32,256})"),
    Shape(
        ("://",),
        r"""://(?:([^/\s"'<>?#]{1,1024})|([^/\s"'<>?#:@\[]{1,256}:(?!\d+[/?#])[^\s"'<>@]{1,256}))@""",
        _is_login,
    ),
    Shape(("jdbc:oracle:",), r"jdbc:oracle:\w{1,8}:\w{1,64}/([^\s@]{1,256})@"),
    Shape((":5432:", ":6432:", ":5433:"), r":\d+:[\w*-]{1,64}:[A-Za-z*][\w.-]{0,64}:(\S{1,256})(?!\S)"),  # .pgpass
    Shape(
        ("bearer",),
        rf"(?i){_START}bearer +([\w.~+/=-]{{8,}})(?<!\.)",
        lambda value: is_mixed(value) and _is_given(value),
    ),
    Shape(("identified ",), rf"(?i)identified (?:with \w{{1,40}} )?by (?:password )?{_STRING}"),
    Shape(("identified by ",), r"(?i)identified by ([\w#$!]{4,64})", is_mixed),
    Shape(("convertto-securestring",), rf"(?i)convertto-securestring (?:-String )?{_STRING}"),
    Shape(
        (
            "auth=(",
            "auth = (",
            ".auth(",
            "basicauth(",
            "digestauth(",
            ".login(",
            "networkcredential(",
            "plaincredentials(",
        ),
        rf"""(?i)[\w.]+(?: = |=)?\((?:"[^"\n]{{0,256}}"|'[^'\n]{{0,256}}'|[\w.]{{1,64}}), ?{_STRING}""",
    ),
    Shape(("pass:",), r"(?:(?<=-passin )|(?<=-passout )|(?<=-pass )|(?<=-password ))pass:" + _WORD),
)

_BEFORE = (
    (("@tcp(", "@unix("), r"""(?:\A|[\s"'=(`])[\w.-]+:([^\s"'`]+)\Z"""),  # Go's driver for MySQL.
    (("chpasswd",), r"""\b(?:echo|printf) (?:-\w+ )?["']?[\w.-]+:([^\s"']+)["']? ?\| ?(?:sudo )?\Z"""),
    (("sudo -s",), rf"\b(?:echo|printf) (?:-\w+ )?{_WORD} ?\| ?\Z"),
    (
        ("--password-stdin", "--with-token", "--stdin", "--passphrase-fd", "--data-file=-"),
        rf"\b(?:echo|printf) (?:-\w+ )?{_WORD} ?\| ?[^|;&\n]*\b(?:login|passwd|gpg|secrets)\b[^|;&\n]*\Z",
    ),
)


class Before(NamedTuple):
    """A secret that stands shortly before its hint."""

    hints: tuple[str, ...]
    form: str

    def __call__(self, text: str, start: int, end: int) -> Iterator[Found]:
        found = pattern(self.form).search(text, max(0, start - 200), start)
        if found and _is_given(found[found.lastindex or 0]) and not text.startswith("sudo -s", start):
            start, end = found.span(found.lastindex or 0)
            yield Found(start, end, "quoted" if text[start - 1] in "'\"" else "bare")


BEFORE = tuple(Before(*row) for row in _BEFORE)

PRIVATE_KEY_HINTS = ("private key-----", "private key block-----", "private-lines:")
_BREAK = r"(?:\s|\\{1,2}[nr])"
# Between two lines of a key there may be quotes, a line number or a diff's sign, but no word.
_KEY_LINE = rf"""(?:{_BREAK}|["',→>#]|\d{{1,6}}[\t→:]|[-+.](?=[\s"'])|(?<=\n)-(?!-)){{1,80}}(=?[A-Za-z0-9+/]+={{0,2}})(?![\w+/=$(.-])"""
_KEY_HEADERS = rf"(?:{_BREAK}+(?:Proc-Type|DEK-Info|Version): [\w,. -]{{1,80}}){{0,3}}"


def private_key(text: str, start: int, end: int) -> Iterator[Found]:
    """The lines of a key, and its whole block if it holds nothing else. A first line alone is what people search for."""
    headers = pattern(rf" \d+|{_KEY_HEADERS}").match(text, end, end + 400)
    at = body = headers.end() if headers else end
    short = 0
    while short < 2 and (line := pattern(_KEY_LINE).match(text, at)):
        # The last line is short, and PGP adds a checksum.
        if len(line[1]) < 16 or not is_random(line[1]):
            short += 1
            if at == body or len(line[1].lstrip("=")) % 4 or pattern(r"[a-z/]+\d*").fullmatch(line[1]):
                break
        yield Found(*line.span(1))
        at = line.end()
    first = pattern(r"-----BEGIN [A-Z0-9 ]{0,30}\Z").search(text, max(0, start - 41), start)
    last = pattern(rf"{_BREAK}{{0,80}}-----END [A-Z0-9 ]{{0,30}}PRIVATE KEY(?: BLOCK)?-----").match(text, at)
    if first and last and at > body and not pattern(r"""["'>#]""").search(text, body, at):
        yield Found(first.start(), last.end(), "block")
