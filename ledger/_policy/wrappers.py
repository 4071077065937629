"""What else a command may run: through a full path, a wrapper such as `sudo`, or a shell of its own."""

import re
from collections.abc import Iterator

from ledger._policy.rule import CannotTell
from ledger._policy.shell import Words, parse_shell
from ledger._policy.shell_words import ANY

_SHELLS = frozenset(("sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"))
# Their arguments are shell text.
_EVALUATORS = frozenset(("eval", "trap", "alias", "watch", "ssh", "su", "runuser", "script", "flock", "parallel"))
# Some tail of their arguments is a command. Trying every tail spares us from knowing their options.
_WRAPPERS = _EVALUATORS | {
    *("env", "sudo", "doas", "xargs", "command", "builtin", "exec", "coproc", "time", "timeout", "nohup", "nice"),
    *("ionice", "chrt", "taskset", "setsid", "stdbuf", "chroot", "unshare", "nsenter", "strace", "busybox"),
}
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_DEEPEST = 8
_MOST_WRAPPED_WORDS = 200


def reachable(text: str, depth: int = 0) -> Iterator[Words]:
    """Each command that the text may run, in each form that a deny rule should know it by."""
    if depth > _DEEPEST:
        raise CannotTell("the target nests shells too deeply")
    for command in parse_shell(text).commands:
        for words in _tails(command):
            if ANY in words[0]:
                raise CannotTell("the name of a command is known only when it runs")
            yield from _spellings(words)
            for script in _scripts(_program(words), words[1:]):
                if ANY in script:
                    raise CannotTell("a shell is given text that is known only when it runs")
                yield from reachable(script, depth + 1)


def _program(words: Words) -> str:
    # Some file systems find `RM` when asked for it.
    return words[0].rpartition("/")[2].lower()


def _tails(words: Words) -> Iterator[Words]:
    yield words
    program = _program(words)
    if words[:2] in (("command", "-v"), ("command", "-V")):
        return
    if program not in _WRAPPERS and not (program == "find" and set(words) & set(_FIND_ACTIONS)):
        return
    if len(words) > _MOST_WRAPPED_WORDS:
        raise CannotTell("a wrapped command is too long")
    fed = False
    for at in range(1, len(words)):
        # These add arguments of their own, anywhere that a placeholder stands.
        fed = fed or _program(words[at - 1 :]) in ("xargs", "parallel", *_FIND_ACTIONS)
        if program != "find" or set(words[:at]) & set(_FIND_ACTIONS):
            yield words[at:]
            if fed and words[at] != ".":
                yield (words[at], ANY)


def _spellings(words: Words) -> Iterator[Words]:
    """As written, by the program's bare name, and without leading options: `git -C x push` is a `git push`."""
    yield words
    for at in range(1, min(len(words), _MOST_WRAPPED_WORDS) + 1):
        yield (_program(words), *words[at:])
        if at < len(words) and not words[at].startswith("-") and not (at > 1 and words[at - 1].startswith("-")):
            return


def _runs_file(arguments: Words) -> bool:
    script = next((word for word in arguments if not re.fullmatch(r"-[elnuvx]+", word)), "-")
    return not re.search(rf"^[-+]|{ANY}|\b(dev|proc|fd)/|stdin", script)


def _scripts(program: str, arguments: Words) -> Iterator[str]:
    operands = [word for word in arguments if not word.startswith(("-", "+"))]
    if program in ("source", "."):
        if operands and not _runs_file((operands[0],)):
            raise CannotTell("a shell may read commands that are not in the target")
    elif program in _SHELLS:
        if any(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word) for word in arguments):
            yield from operands
        elif arguments != ("--version",) and not _runs_file(arguments):
            raise CannotTell("a shell may read commands that are not in the target")
    elif program == "eval":
        yield " ".join(arguments)
    elif program in _EVALUATORS:
        # Some join their arguments, and some take one.
        yield from (" ".join(arguments[at:]) for at in range(len(arguments) - 1) if program in ("ssh", "watch"))
        yield from (re.sub(r"^(--[\w-]+|\w+)=|^-c", "", word) for word in arguments)
    elif program == "env" and any(re.match(r"-[a-z]*S|--s", word) for word in arguments):
        raise CannotTell("env is asked to split a command of its own")
