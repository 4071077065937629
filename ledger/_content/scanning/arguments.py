"""Passwords that only the program gives a meaning to: `-p` is one for sshpass, and a port for ssh."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ledger._content.scanning import Found, pattern
from ledger._content.scanning.looks import is_mixed, stands_in

MOST_WORDS = 64


class Program(NamedTuple):
    names: str
    flags: str = ""
    """Each takes a secret, as the next word or joined to it."""
    joined: str = ""
    """Each takes a secret only if it is joined to it."""
    logins: str = ""
    """Each takes a user's name, a separator and a secret."""
    after: str = ""
    """The flags mean this only after one of these words."""
    places: tuple[tuple[str, int], ...] = ()
    """A word, and how many operands after it the secret is."""


_PROGRAMS = (
    Program("curl", "--oauth2-bearer", logins="-u -U --user --proxy-user -su -sSu -fsSu -sku -ku -b --cookie"),
    Program("httpie http https xh", logins="-a --auth"),
    Program("lftp smbclient rpcclient", logins="-u -U --user"),
    Program("mysql mysqldump mysqlimport mysqlcheck mysqlshow mysqlsh mariadb mariadb-dump", joined="-p"),
    Program("mysqladmin mariadb-admin", joined="-p", places=(("password", 1),)),
    Program("7z 7za 7zz rar unrar", joined="-p -hp"),
    Program("docker podman buildah skopeo nerdctl helm oras crane az oc cf", "-p", after="login"),
    Program("sshpass", "-p"),
    Program("mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell", "-p"),
    Program("twine useradd usermod rabbitmqadmin", "-p"),
    Program("redis-cli valkey-cli keydb-cli redis-benchmark", "-a", places=(("AUTH", 1), ("auth", 1))),
    Program("sqlcmd bcp osql zip unzip ipmitool mosquitto_pub mosquitto_sub", "-P"),
    Program("ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd", "-w"),
    Program("ssh-keygen", "-N -P"),
    Program("snmpwalk snmpget snmpset", "-c -A -X"),
    Program("openssl", "-k -K"),
    Program("security", "-w -p", after="add-generic-password add-internet-password unlock-keychain create-keychain"),
    Program("gh", "-b --body", after="secret"),
    Program("vault", places=(("login", 1), ("unseal", 1))),
    Program(
        "htpasswd",
        places=(("-b", 3), ("-bc", 3), ("-cb", 3), ("-bB", 3), ("-Bb", 3), ("-nb", 2), ("-nbB", 2), ("-Bbn", 2)),
    ),
    Program("rabbitmqctl", places=(("add_user", 2), ("change_password", 2))),
    Program("wpa_passphrase", places=(("wpa_passphrase", 2),)),
    Program("mc", places=(("set", 4),)),
    Program("net", places=(("user", 2),)),
    Program("nmcli", places=(("password", 1),)),
    Program("ngrok", places=(("add-authtoken", 1), ("authtoken", 1))),
    Program("sqlplus expdp impdp", logins="sqlplus expdp impdp -s -S"),
)
PROGRAMS = {name: program for program in _PROGRAMS for name in program.names.split()}
# Some names are too short or too common to be looked for alone.
_PHRASES = {
    **{name: (f"{name} -a", f"{name} --auth") for name in ("http", "https", "xh")},
    **{name: (f"{name} login",) for name in ("az", "oc", "cf", "oras", "crane")},
    **{name: (f"{name} ", f'"{name}"') for name in ("7z", "rar", "bcp", "zip")},
    "mc": ("mc alias set",),
    "net": ("net user",),
    "gh": ("gh secret",),
    "security": ("security add-", "security unlock-", "security create-"),
}
HINTS = tuple(hint for name in PROGRAMS for hint in _PHRASES.get(name, (name,)))

_WORD = r"""(?:[ \t]|\\\r?\n){1,200}((?:[^\s"'`;&|<>()\\]|\\.|"(?:[^"\\]|\\.){0,2048}"|'[^']{0,2048}'){1,512})"""


def secret_arguments(words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The index of each word that holds a secret, and where in it the secret starts. The first word is a program."""
    name = words[0].rpartition("/")[2]
    program = PROGRAMS[name]
    flags, joined, logins = program.flags.split(), program.joined.split(), program.logins.split()
    active = not program.after
    for index, word in enumerate([name, *words[1:MOST_WORDS]]):
        active = active or word in program.after.split()
        following = words[index + 1] if index + 1 < len(words) else "-"
        flag = word.partition("=")[0] + "=" if word.startswith("--") else word[:2]
        if not active:
            continue
        if word in flags:
            yield from [] if following.startswith("-") else [(index + 1, 0)]
        elif word in logins:
            yield from _password(name, following, index + 1, 0)
        elif flag.rstrip("=") in (*flags, *joined) and len(word) > len(flag) and name != "openssl":
            yield index, len(flag)
        elif flag.rstrip("=") in logins:
            yield from _password(name, word, index, len(flag))
        elif name == "sshpass" and index and not word.startswith("-"):
            return  # What follows is another program's.
        for place, distance in program.places:
            if word == place:
                operands = [at for at in range(index + 1, min(len(words), MOST_WORDS)) if words[at][:1] != "-"]
                secrets = operands[distance - 1 : distance]
                # "vault login failed" is prose.
                yield from (
                    (at, 0)
                    for at in secrets
                    if (distance > 1 and name != "net") or name == "nmcli" or is_mixed(words[at])
                )


def _password(program: str, word: str, index: int, start: int) -> Iterator[tuple[int, int]]:
    separator = {"lftp": ",", "smbclient": "%", "rpcclient": "%", "sqlplus": "/", "expdp": "/", "impdp": "/"}
    mark = separator.get(program, ":" if ":" in word else "=")
    if (at := word.find(mark, start)) >= 0:
        # With no password, as in `curl -u key:`, the name is the secret.
        yield index, start if at == len(word) - 1 and len(word) - start > 16 else at + 1


def passed(text: str, start: int, end: int) -> Iterator[Found]:
    """The secrets among the arguments of the program whose name starts at `start`."""
    name = pattern(r"""(?:(?<![\w.-])|(?<=\\n))([\w-]{2,20})(?:\.exe)?(?=[ \t])""").match(text, start)
    if not name or name[1] not in PROGRAMS:
        return
    words, spans, at, limit = [name[1]], [name.span(1)], name.end(), start + 8192
    # Where the name recurs, it has a turn of its own. Once may be chance, as in `mysql -u mysql`.
    if (again := text.find(f"{name[1]} ", at, limit)) >= 0 and (
        again := text.find(f"{name[1]} ", again + 1, limit)
    ) >= 0:
        limit = again + len(name[1])
    while len(words) < MOST_WORDS and (word := pattern(_WORD).match(text, at, limit)):
        at, (first, last) = word.end(), word.span(1)
        quote = pattern(r"""(\\?["'])(.*)\1""").fullmatch(word[1])
        spans.append((first + quote.start(2), first + quote.end(2)) if quote else (first, last))
        words.append(quote[2] if quote else word[1])
    for index, offset in secret_arguments(words):
        first, last = spans[index][0] + offset, spans[index][1]
        if quote := pattern(r"""(\\?["'])(.*)\1""").fullmatch(text, first, last):
            first, last = quote.span(2)
        elif text[last : last + 1] not in ("'", '"'):
            last = first + len(text[first:last].partition("\\n")[0])
        if name[1] in ("sqlplus", "expdp", "impdp") and "@" in text[first:last]:
            last = text.rindex("@", first, last)
        if not stands_in(text[first:last]) and not pattern(r"(?i:pass(?:word)?)|[A-Z_]*PASSWORD").fullmatch(
            text, first, last
        ):
            yield Found(first, last, "quoted" if text[last : last + 1] in ("'", '"', "\\") else "bare")
