"""Values that a name gives away: in code, configuration, headers, URLs, flags and prose."""

import re
from collections.abc import Iterable, Iterator

from ledger._content.scanning import Found, pattern
from ledger._content.scanning.looks import JUDGED, is_mixed, is_random, is_secret, is_unlike_a_program, stands_in
from ledger._content.scanning.names import Sign, sign_of, words_of

_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
_BEFORE = 80
# The rest of the name, and what joins it to a value.
_JOINT = r"""(?x)
    (?=(?P<rest>[A-Za-z0-9_-]{0,32}))(?P=rest) (?P<quote>\\{0,3}["'`])?
    (?: (?P<pair> ,?\s{1,80}\\?["']?(?i:(?:parameter)?value)\\?["']?[ ]?[:=][ ]?
                | [ ]\{[^{}]{0,200}?\sdefault[ ]+=[ ] | </(?:name|key)>\s{0,80}<(?:value|string)> )
      | [\])]? (?: :[ ]?&?[A-Za-z'][\w.\[\]|<>?' ]{0,40}?(?=[ ]=[ ]b?["']) | [ ]string(?=[ ]=) | \[\d*\] )?
        (?P<assign> [ \t]{0,80} (?:===?|!==?|=>|(?:[:?]|\|\||\?\?)?=|:(?!:)|<-) (?:\*\*(?=[ ]))? [ \t]{0,80} )
      | (?P<call> (?(quote),[ ]?(?:default=)?|\() (?=\\?["']) )
      | (?P<default> [\])]?[ ](?:\|\||\?\?|or)[ ](?=["']) )
      | (?P<element> (?:[ ][\w:]+="[^"<>]{0,80}")?>(?:<!\[CDATA\[)? )
      | (?P<space> (?: [ ](?:is|was|to)(?:[ ]now)?:? | [ ](?:for|of)[ ][\w @.'-]{1,40}?(?::|[ ]is:?)(?=[ ]) )?
                  [ \t]{1,80} (?:\\\n[ \t]{0,80})? )
    )
"""
_QUOTED = (
    r"""(?:[bruN@]|\(\n[ \t]*|(?:Secret(?:Str|String)?|String::from|\[\]byte)\()?"""
    r"""(?:\"\"\"([^"\n]+)\"\"\"|"((?!")[^"\\\n]*(?:\\.[^"\\\n]*)*)"|'([^'\n]+)'|\\{1,3}"([^"\\\n]+)\\{1,3}"|`([^`\s]+)`)"""
    r"""(?![A-Za-z0-9])"""
)
_BARE = r"""(?:[^\s"'`;&|<>()\\]|\\(?![nrtx0"'\s]))"""
_SCHEME = r"(?i:bearer|basic|token|api-?key|key|bot|digest|negotiate|ntlm|oauth|ssws|splunk|sharedkey|jwt)[ ]+"
# Help text, as in `--password PASSWORD`, prose about a flag, and Docker's `--secret id=npm`.
_AFTER_A_FLAG = r"[A-Z_]+|is|to|or|and|the|in|for|if|as|with|was|instead|(?:flag|option|argument|parameter)s?\W?|id=.*"
_SQL = r"(?i)\b(?:with|encrypted|login|(?:user|role) \S+) \Z"
_CODE = r"[&*!@-]{0,2}[A-Za-z_$][\w$]*(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*)*[?!]?(?:\[.*)?"
# Types, and what programs commonly call a value that they pass on.
_CODE_WORDS = (
    r"(?i)str|bytes|bytea|bool|boolean|number|integer|object|unknown|text|varchar|value|values|result|input|data|"
    r"config|response|default|self|this|await|lambda|function|other|params|options|kwargs|payload|header|content|"
    r"incorrect|changed|updated|accepted|rejected|failed|correct|password"
)
# What is called with a size, or with a value to disguise.
_FUNCTION = (
    r"(?i)char|str|text|binary|byte|rand|gen|hex|token|pass|secret|key|alloc|array|buffer|column|field|int|id\Z|"
    r"get|make|new|create|read|group|arg|sha|md5|hash|64|crypt|code"
)


def assigned(text: str, start: int, end: int) -> Iterable[Found]:
    """The secret that belongs to the name around `text[start:end]`, if any. Most names have none, so this is quick."""
    joint = pattern(_JOINT).match(text, end - 1 if text[end - 1] in '=:"' else end)
    if not joint:
        return ()
    before = text[start - _BEFORE if start > _BEFORE else 0 : start]
    lead = before.rstrip(_NAME_CHARACTERS)
    name = text[start - len(before) + len(lead) : joint.end("rest")]
    if lead[-1:] == "\\" and name.startswith(("n", "t")):
        lead, name = "\n", name[1:]
    sign = sign_of(name)
    if name in ("key", "Key") and lead.endswith(("?", "&", "API ", "api ", "ccess ", "ecret ", "icense ")):
        sign = Sign.LIKELY if lead.endswith(" ") else Sign.POSSIBLE
    return _value(text, joint, lead, name, sign) if sign else ()


def _value(text: str, joint: re.Match[str], lead: str, name: str, sign: Sign) -> Iterable[Found]:
    form, at = joint.lastgroup, joint.end()
    if sign <= Sign.POSSIBLE and not pattern(r"\S{0,40}?[A-Z\d]").match(text, at):
        return ()  # Nothing random follows. Code has many keys, so this is worth knowing early.
    if lead.endswith("${"):
        default = pattern(r":?[-=]([\w!@#%^*+=.-]{6,256})\}").match(text, joint.end("rest"))
        return [Found(*default.span(1))] if default and is_secret(name, sign, default[1], literal=False) else ()
    if name == "PASS" and "=" not in joint[0]:
        return ()  # A test's result.
    # A variable of the environment, a flag and a query's parameter are named with more care than prose.
    if sign is Sign.LIKELY and (name[0] == "-" or (joint[0] == "=" and (name.isupper() or lead.endswith(("?", "&"))))):
        sign = Sign.CERTAIN
    if name.lower().endswith(("cookie", "cookies")) and pattern(r"""["']?[\w.-]{1,80}=[^=\s]""").match(text, at):
        return _cookies(text, at) if form == "assign" else ()
    if form == "element":
        return _element(text, at, name, sign) if lead.endswith(("<", ":")) else ()
    if quoted := pattern(_QUOTED).match(text, at):
        return _quoted(quoted, joint, lead, name, sign)
    if form == "assign" and (block := pattern(r"[|>][-+]?[ ]*(?=\r?\n[ \t])").match(text, at)):
        return _block(text, block.end())
    if form == "space":
        return _spaced(text, joint, lead, name, sign)
    return _bare(text, joint, lead, name, sign) if form in ("assign", "pair") else ()


def _quoted(quoted: re.Match[str], joint: re.Match[str], lead: str, name: str, sign: Sign) -> Iterator[Found]:
    text, (start, end), form = quoted.string, quoted.span(quoted.lastindex or 0), joint.lastgroup
    # In `"token=" + token + "&"` the quote ends a string.
    if pattern(r"""\s|[,)\]}.+%;]+(?:\s|\Z)|[+.,][\w.$()]+[+.,]\Z""").match(text, start, end):
        return
    # Backticks quote in Markdown and JavaScript, and run a command in a shell.
    backticks = text[start - 1] == "`"
    if backticks and (joint[0] == "=" or not (is_unlike_a_program(text[start:end]) or _is_long_key(text[start:end]))):
        return
    if _sets_nothing(joint) and not is_mixed(text[start:end]):
        return
    if (after := _after_scheme(text, start, name)) and after.end <= end:
        yield from (after, Found(start, after.end, "quoted"))
        return
    if form == "space":
        in_sql = name.lower() == "password" and pattern(_SQL).search(lead)
        literal = bool(in_sql) or lead.endswith("#define ") or _takes_a_value(lead, name, joint[0])
        if not literal and sign is not Sign.CERTAIN and not is_random(text[start:end]):
            return
    elif form == "call":
        literal = bool(pattern(r"(?i)(?:env|define|property|set|put|header)\w{0,16}\(\\?.\Z").search(lead[-30:]))
        literal = literal or bool(pattern(r"(?:\A|\.)(?:set|with)[A-Z_]|\A\.password\Z").search(name))
        if not literal and not (joint["quote"] and lead[-2:-1] == "(" and is_random(text[start:end])):
            return
    else:
        literal = "==" not in joint[0] and "!=" not in joint[0] and not (joint["quote"] and lead.endswith('? "'))
    if is_secret(name, sign, text[start:end], literal=literal and not backticks):
        yield Found(start, end, "quoted")


def _spaced(text: str, joint: re.Match[str], lead: str, name: str, sign: Sign) -> Iterator[Found]:
    """A value that only a space parts from its name: a flag's, a directive's, or one told in prose."""
    word = pattern(rf"(?![-\[{{=#]){_BARE}+(?![(\w])").match(text, joint.end(), joint.end() + JUDGED)
    if not word:
        return
    if _takes_a_value(lead, name, joint[0]):
        value = word[0]
        secret = not pattern(_AFTER_A_FLAG).fullmatch(value) and is_secret(name, sign, value, literal=True)
    elif word[0].isalpha() and len(word[0]) < 16:
        return
    else:
        value = word[0].rstrip(",.:]}")
        secret = _is_told(value, sign, joint[0])
    if secret:
        yield _whole(word, value)


def _bare(text: str, joint: re.Match[str], lead: str, name: str, sign: Sign) -> Iterator[Found]:
    start, glue = joint.end(), joint[0][len(joint["rest"]) :]
    if after := _after_scheme(text, start, name):
        yield after
        if lead.endswith(("'", '"')) and text.startswith(lead[-1], after.end):
            yield Found(start, after.end, "quoted")
        return
    if sign is Sign.CERTAIN and not _sets_nothing(joint) and (parts := _bracketed(text, start)):
        yield from parts
        return
    word = pattern(rf"(?![\[{{=]|(?<!=)#|#\s){_BARE}+").match(text, start, start + JUDGED)
    if not word or (word[0][0] == "-" and not is_random(word[0])):
        return
    # A comma may be part of a password, but not where it leads on to the next name.
    value = pattern(r",(?=[\w.-]+[=:])").split(word[0], maxsplit=1)[0].rstrip(",.:]}")
    end = start + len(value)
    following = text[end : end + 80]
    rest = list(_rest_of_line(text, end)) if following[:1] in ";&|<>()" else []
    if following.startswith("(") and not (rest and glue == "=" and ")" not in following.partition("\n")[0]):
        return  # A call.
    if joint.lastgroup == "pair":
        literal = not pattern(_CODE_WORDS).fullmatch(value) and not following.startswith((",", "}", ")"))
    else:
        literal = _is_literal(glue, lead, name, value, following)
    if not literal and pattern(_CODE).fullmatch(value) and _reads_as_code(value, following, glue):
        return
    if _sets_nothing(joint) and not is_unlike_a_program(value):
        return
    secret = is_secret(name, sign, value, literal=literal) and not stands_in(word[0])
    if secret or (rest and sign > Sign.POSSIBLE and is_random(text[start : rest[-1].end]) and not stands_in(value)):
        yield from (_whole(word, value), *rest)


def _bracketed(text: str, at: int) -> list[Found]:
    """The parts of a password that reads like a call or a placeholder: `Summer(2024)`, `{abc123}`."""
    part = r"[A-Za-z\d!@#%^*+~-]{0,64}"
    found = pattern(rf"""({part})[(<{{]({part})[)>}}]({part})(?=[\s"';&,]|\\n|\Z)""").match(text, at)
    if not found:
        return []
    before, inside, after = found.groups()
    if not before:
        secret = text[at] != "(" and is_mixed(inside) and not stands_in(found[0])
    elif pattern(_FUNCTION).search(before):
        secret = is_mixed(after)
    else:
        is_number = inside.isdigit() and len(inside) > 1
        secret = is_number or bool(pattern(r"[\w!]").search(after)) or is_random(before + inside)
    return [Found(*found.span(group)) for group in (1, 2, 3) if found[group]] if secret else []


def _sets_nothing(joint: re.Match[str]) -> bool:
    """As in `TOKEN= reboot`, where what follows is a program."""
    return pattern(r"(?:\A|\w)=[ \t]+\Z").search(joint[0]) is not None


def _whole(word: re.Match[str], value: str) -> Found:
    """A value was judged by its start, and may go on."""
    text, end = word.string, word.start() + len(value)
    if len(word[0]) == JUDGED and end + 4 > word.end():
        stop = pattern(r"""[\s"'`;&|<>()\\]""").search(text, end)
        end = stop.start() if stop else len(text)
    return Found(word.start(), end)


def _is_literal(glue: str, lead: str, name: str, value: str, following: str) -> bool:
    """Whether an unquoted value stands where no language would read it as a variable, nor a reader as prose."""
    code = pattern(_CODE).fullmatch(value) and not is_random(value)
    if glue == "=":
        if name.startswith("-") or lead.endswith(("?", "&", ";")):
            return not pattern(r"[A-Z_]+").fullmatch(value)
        if code and pattern(r"\)|,\s").match(following):
            return False  # An argument by keyword.
        if name.isupper() or not code:
            return True
        if "_" in value and value.isidentifier() and value.islower():
            return sign_of(name) is Sign.CERTAIN and words_of(name)[-1:] != words_of(value)[-1:]
    elif not (_ends_line(following) and pattern(r"(?:\A|\n|\d[\t→:])[ \t+#>-]*\Z").search(lead)):
        return False
    elif name.isupper() and glue.startswith(": ") and value.islower() and value.isalpha():
        return value not in ("str", "bytes", "int", "bool")
    elif not code:
        return len(value) >= 4 if value.isdigit() else is_mixed(value) or "-" in value
    if _reads_as_code(value, following, glue) or pattern(_CODE_WORDS).fullmatch(value):
        return False
    return is_mixed(value) or (value.islower() and (glue == "=" or len(value) >= 6))


def _reads_as_code(value: str, following: str, glue: str) -> bool:
    """Whether what could be a variable is more likely that than a password."""
    if pattern(r"\A[a-z][A-Za-z\d_]*(?:\.[A-Za-z_]{2}|\[\w+\Z)|\A!|[a-z\d](?:Key|Auth)(?![a-z\d])").search(value):
        return not pattern(r"\d\d\Z").search(value) and not is_random(value.partition(".")[2][-12:])
    if is_random(value):
        return False
    if pattern(r"[._$\[]|::|->").search(value) and not pattern(r"\d\d|\d[a-z]|[A-Z].*\d").search(value):
        return True
    if pattern(r"(?i)(?!.*(?:\d\d|!)).*(?:pass(?:w|\Z)|pwd|secret|token|key|auth|cred)").match(value):
        return not is_mixed(value.rstrip("0123456789")) and (len(words_of(value)) > 1 or " =" in glue)
    return following.startswith((",", ")", ";")) and " =" in glue


def _takes_a_value(lead: str, name: str, joint: str) -> bool:
    """Whether a name that only a space follows is a flag or a directive."""
    if " " in joint.strip(" \t\n\\") or joint.strip(": ") in ("is", "was", "to"):
        return False
    if name.startswith("-"):
        return not lead or lead[-1] in " \t\n"
    if name == "password":
        return "login" in lead and bool(pattern(r"\b(?:machine\s+\S+|default)\s+login\s+\S+\s+\Z").search(lead))
    if name.isupper():
        return lead.endswith(("ENV ", "setx ", "setenv ", "set -x ", "set -gx "))
    return name in ("requirepass", "masterauth") or lead.endswith(("config set ", "configure set "))


def _is_told(value: str, sign: Sign, joint: str) -> bool:
    """In prose: "the password is hunter22", or "with token" and something random."""
    is_place = pattern(r"[/=:]|\.[a-z]{2}").search(value) and not is_random(value)
    if sign <= Sign.POSSIBLE or is_place or stands_in(value):
        return False
    if sign is Sign.CERTAIN and len(value) >= 6 and is_mixed(value):
        return " is" in joint or ":" in joint or is_unlike_a_program(value) or is_random(value)
    return _is_long_key(value)


def _is_long_key(value: str) -> bool:
    return len(value) >= 16 and is_random(value) and not pattern(r"/[a-z]{3,}/|\./").search(value)


def _ends_line(following: str) -> bool:
    return pattern(r"[ \t]*(?:\Z|[\r\n]|\\n)|[ \t]+#").match(following) is not None


def _after_scheme(text: str, start: int, name: str) -> Found | None:
    """The credential in `Bearer abc`."""
    if name.lower().endswith("authorization"):
        other = pattern(r"(?!Basic|Bearer)[A-Z][\w-]{1,30} ([\w.~+/=:-]{16,})").match(text, start)
        if other and is_random(other[1]):
            return Found(*other.span(1))
    found = pattern(rf"{_SCHEME}([\w.~+/=:|-]{{3,}}(?<![.:|]))(?=(\\?[\"']|\r?\n|\Z)?)").match(text, start)
    if not found or stands_in(found[1]) or ("|" in found[1] and not pattern(r"\d+\|\w{20,}").fullmatch(found[1])):
        return None
    word = pattern(r"[A-Z_]+|[A-Za-z]?[a-z]+").fullmatch(found[1])
    if word and (
        found[2] is None or not pattern(r"(?i)b[ea]").match(found[0]) or sign_of(found[1]) or found[1].isupper()
    ):
        return None
    return Found(found.start(1) + found[1].find("|") + 1, found.end(1))


def _rest_of_line(text: str, at: int) -> Iterator[Found]:
    """A file of settings may have `A=x7&Kp2`, where a shell would see two commands. The sign is never hidden."""
    line = pattern(r"[;&|<>()][^\s\"'`]{1,128}(?=[ \t]*(?:\Z|[\r\n]))").match(text, at)
    for piece in pattern(r"[^;&|<>()]+").finditer(text, at, line.end()) if line else ():
        if "=" in piece[0].rstrip("=") or "/" in piece[0] or text.endswith(("$(", "&&", "||"), 0, piece.start()):
            return
        if is_unlike_a_program(piece[0]):
            yield Found(*piece.span())


def _cookies(text: str, at: int) -> Iterator[Found]:
    at += text.startswith(("'", '"'), at)
    attributes = ("path", "domain", "expires", "max-age", "samesite")
    while cookie := pattern(r"""([\w.-]{1,80})=([^\s"'`;&|<>()\\,]{0,4096})(; ?)?""").match(text, at):
        if cookie[1].lower() not in attributes and not stands_in(cookie[2]):
            yield Found(*cookie.span(2))
        # After a semicolon, `PATH=…` is the shell's.
        if not cookie[3] or "cookie" in cookie[0].lower() or pattern(r"[A-Z_]+=[/.$]").match(text, cookie.end()):
            return
        at = cookie.end()


def _element(text: str, at: int, name: str, sign: Sign) -> Iterator[Found]:
    content = pattern(r"\s{0,80}([^<\s][^<\n]{0,4096}?)(?:\]\]>|\n\s{0,80})?</").match(text, at)
    if content and is_secret(name, sign, content[1], literal=True):
        yield Found(*content.span(1), "quoted")


def _block(text: str, at: int) -> Iterator[Found]:
    """The lines under `password: |`. To a shell they are commands, so each must be unlike any."""
    while line := pattern(r"\r?\n[ \t]+([\w+/=.~!@#%^*-]+)(?=\r?\n|\Z)").match(text, at):
        if not (is_unlike_a_program(line[1]) or _is_long_key(line[1])):
            return
        yield Found(*line.span(1))
        at = line.end()
