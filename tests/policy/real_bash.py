"""What bash itself runs for some text. No program can be found, so each command is only reported."""

import random
import re
import shutil
import subprocess

from ledger._policy.shell.parser import parse_shell
from ledger._policy.shell.script import UNKNOWN, Unreadable
from tests.support import missing

PRELUDE = r"""
exec 9>&1 >/dev/null 2>&1
FUNCNEST=3
command_not_found_handle() { local IFS=$'\3'; local line="$*"; printf '%s\4' "${line//$'\n'/$'\5'}" >&9; }
"""
SHAPES = [
    *("a x", "b y z", "a 'p q'", 'a "p && q"', "a $V", 'a "${V}"x', "a *.t", "a {p,q}", "[ -n x ]", "[[ -n $V ]]"),
    *("@ && @", "@; @", "@ | @", "@\n@", "@ || @", "@ & @", "(@)", "{ @; }", "! @", "if @; then @; fi", "@ # c"),
    *("a $(@)", 'a "$(@)"', "a `@`", 'a "x `@`"', "a <(@)", "a ${W:-$(@)}", "@ 2>&1", "@ > f", "W=1 @", "a <<< x"),
    *("a <<E\nx\nE\n@", "a <<'E'\n$(@)\nE\n", "a <<-E | b\n\tx\n\tE\n", "a \"$(b <<'E'\nx\nE\n)\"", "a \\\n x"),
    *("for i in p q; do @; done", "case x in x) @;; esac", "a $((1+2))", "a - <<E\nx\nE\n"),
    *("@ 2>/dev/null", "a >/dev/null x", "a 2>&1 x >&- y", "a <<'E' 2>&1 | b\nx\nE\n", "a <<E; b x\ny\nE\n"),
    *('a <<E\n"$(@)" `b`\nE\n', "a <<E && b <<F\nx\nE\ny\nF\n", "a $((W+1))", "((W++)); @", "a ${V[0]} ${V:1:2}"),
    *("W=p; a $W", "W='p q' && a $W \"$W\"", "b || W=p; a x $W", "for i in p 'q r'; do a $i; done", "W=(p $(@))"),
    *("[[ $V =~ ^(v|w) && -n x ]] && @", "a $'p\\tq'", 'a ${W:-"$V"}', "for ((W=0; W<1; W++)); do @; break; done"),
]
NOISE = [*" \t\n\\'\"`$#;&|()<>{}[]=!*-cE2", "\\\n", "\\ ", "$(", "${", "$'", "<<", "\nE\n", " c ", "\u00a0", "é", "\r"]


def random_scripts(seed, count):
    """Well-formed scripts with a few characters added or dropped, which is where parsers disagree."""
    chance = random.Random(seed)

    def grow(depth):
        return re.sub("@", lambda _: grow(depth - 1), chance.choice(SHAPES if depth else SHAPES[:8]))

    for _ in range(count):
        text = grow(chance.randint(1, 2))
        for _ in range(chance.randint(0, 3)):
            at = chance.randint(0, len(text))
            text = text[:at] + chance.choice(NOISE) * (chance.random() < 0.85) + text[at + (chance.random() < 0.3) :]
        yield text


def run_bash(text, folder):
    """The commands that ran, and whether a file was made."""
    bash = shutil.which("bash") or missing("bash")
    work = folder / "work"
    work.mkdir(exist_ok=True)
    (folder / "prelude").write_text(PRELUDE)
    environment = {"PATH": str(folder / "none"), "HOME": str(work), "BASH_ENV": str(folder / "prelude"), "V": "v w"}
    done = subprocess.run(
        [bash, "--norc", "-c", "--", text], cwd=work, env=environment, input=b"", capture_output=True, timeout=60
    )
    made = [path.unlink() for path in work.iterdir()]
    lines = done.stdout.decode(errors="replace").replace("\5", "\n").split("\4")[:-1]
    return [tuple(line.split("\3")) for line in lines], bool(made)


def disagreement(text, folder):
    """What bash did that the parser did not foresee. Raises `Unreadable` if the parser promises nothing."""
    script = parse_shell(text)
    if any(UNKNOWN.search(word) for command in script.commands for word in command.words[:1]):
        raise Unreadable
    ran, made = run_bash(text, folder)
    if made and {file for command in script.commands for file in command.writes} <= {"/dev/null"}:
        return "it made a file"
    for commands in (script.commands, script.readings):
        foreseen = ["".join(map(_as_regex, command.words)) for command in commands]
        for words in ran:
            line = "".join(f"\2{word}\3" for word in words)
            if not any(re.fullmatch(pattern, line, re.DOTALL) for pattern in foreseen):
                return f"it ran {words}, not one of {commands}"
    return None


def _as_regex(word):
    return ".*" if word and not UNKNOWN.sub("", word) else f"\2{UNKNOWN.sub('.*', re.escape(word))}\3"
