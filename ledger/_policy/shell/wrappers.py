"""What else a command may run: through a runner such as `sudo` or `uv run`, or a shell of its own."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from ledger._policy.shell.options import Operand, family, leading_options, scan, unaliased
from ledger._policy.shell.parser import parse_shell
from ledger._policy.shell.programs import (
    INTERPRETERS,
    JOINERS,
    OWN_SUBCOMMANDS,
    RUNNERS,
    SHELLS,
    SYSTEM_RUNNERS,
    TAKE_SHELL_TEXT,
)
from ledger._policy.shell.script import ANY, NAME, TEXT, UNKNOWN, Command, Unreadable, Words, expands

_Found = Iterator[tuple[Command, bool]]
"""Commands, and whether each is surely one. After an option that we do not know, it may be only an argument."""

# `uv run`, and `uv` on the way to it.
_LEADERS = {name.rsplit(" ", cut)[0] for name in (*RUNNERS, *INTERPRETERS) for cut in range(name.count(" ") + 1)}
_ACTIONS = {
    "find": ("-exec", "-execdir", "-ok", "-okdir"),
    "fd": ("-x", "--exec", "-X", "--exec-batch"),
    "nix": ("-c", "--command"),
}
_TEXT_OPTION = re.compile(r"(?s)(?:-[a-z]*?c|--(?:command|call|run)=?|(?:-o)?\w+Command=)(.*)")
# An ordinary character, which carries a mark through the parser.
_CARRIER = "\ue000"
_UNSEEN = Command((ANY,))
"""Whatever an expansion adds to text that a shell will parse."""
_FIND_WRITES = re.compile(r"-(?:exec|ok|f?printf|f?ls)")
_CD = re.compile(r"\bcd [^\s;&|]+")
_LONGEST_GUESS = 1024
_DEEPEST = 16
_MOST_OPERANDS = 64
_MOST_TEXT = 1024 * 1024
_COST_OF_A_COMMAND = 100


def reachable(text: str) -> Iterator[Command]:
    """Each command that the text may run. Raises `Unreadable` on coming to one that cannot be known."""
    waiting = deque((command, True, 0) for command in dict.fromkeys(parse_shell(text).readings))
    spent = _COST_OF_A_COMMAND * len(waiting)
    while waiting:
        command, sure, depth = waiting.popleft()
        if depth > _DEEPEST:
            raise Unreadable("the target nests commands too deeply")
        if command is _UNSEEN:
            raise Unreadable("a shell is given text that is known only when it runs")
        if UNKNOWN.search(command.program):
            if sure:
                raise Unreadable("the name of a command is known only when it runs")
            continue
        yield command
        with _trying(sure, _cost(command) + len(command.stdin or "")):
            for inner, certain in _started_by(unaliased(command)):
                waiting.append((inner, sure and certain, depth + 1))
                if (spent := spent + _cost(inner)) > _MOST_TEXT:
                    break
        if spent > _MOST_TEXT:
            raise Unreadable("the target holds too many commands")


def _trying(sure: bool, size: int) -> suppress:
    """What may be no command at all need not be readable. But it must be short, as each failure costs a parse."""
    return suppress(*() if sure or size > _LONGEST_GUESS else (Unreadable,))


def _cost(command: Command) -> int:
    return _COST_OF_A_COMMAND + sum(len(word) + 16 for word in command.words)


def _started_by(command: Command) -> _Found:
    program, arguments = family(command.program), command.words[1:]
    if program in SHELLS or program in ("source", "."):
        yield from _shell(command)
    elif program == "eval":
        if any(UNKNOWN.search(word) for word in arguments):
            yield _UNSEEN, True
        yield from _script(" ".join(arguments[arguments[:1] == ("--",) :]))
    elif program == "trap":
        yield from _script(next((word for word in arguments if not word.startswith("-")), ""))
    elif program == "alias":
        for word in arguments:
            yield from _script(word.partition("=")[2])
    elif program in _ACTIONS:
        yield from _actions(command)
    elif program == "env" and _splits_text(command):
        raise Unreadable("env is asked to split a command of its own")
    elif not (program == "command" and arguments[:1] in (("-v",), ("-V",))):
        yield from _run(command)
    if program in TAKE_SHELL_TEXT:
        for word, following in pairwise((*arguments, "")):
            if (found := _TEXT_OPTION.fullmatch(word)) and (program != "ssh" or "Command=" in word):
                yield from _script(found[1] or following, sure=program == "su" or not found[1])
    if command.stdin and program in ("su", "ssh", "sudo") and not any(_run(command)):
        yield from _script(command.stdin)
    elif (command.fed_by or set(command.reads) - {"/dev/null"}) and _opens_shell(command):
        raise Unreadable("a shell may read commands that are not in the target")


def _opens_shell(command: Command) -> bool:
    """Whether it has no command to run, and so starts a shell that reads its input."""
    if command.program == "su":
        return not any(map(_TEXT_OPTION.fullmatch, command.words[1:]))
    return (command.program == "ssh" or _asks_for_shell(command)) and not any(_run(command))


def _asks_for_shell(command: Command) -> bool:
    return command.program in ("sudo", "doas") and any(one.name in ("-s", "-i") for one in leading_options(command))


def _run(command: Command) -> _Found:
    """The command among a runner's arguments."""
    # Each way to read the words so far: the runner, how many of its own operands are past, and whether that is sure.
    ways = [(family(command.program), 0, True)]
    for count, operand in enumerate(one for one in scan(command) if isinstance(one, Operand)):
        if count > _MOST_OPERANDS:
            raise Unreadable("a runner has too many arguments of its own")
        before, ways = ways, []
        for name, skipped, sure in before:
            longer = f"{name} {operand.text}"
            if longer in _LEADERS:
                ways.append((longer, 0, sure))
            elif name in RUNNERS and _is_setting(name, operand.text):
                ways.append((name, skipped, sure))
            elif name in RUNNERS and skipped < RUNNERS[name]:
                ways.append((name, skipped + 1, sure))
            elif name in RUNNERS or (
                name in INTERPRETERS and (name == "python" or operand.text not in OWN_SUBCOMMANDS)
            ):
                yield from _tail(name, command, operand.at, sure and name in RUNNERS)
            if (operand.after_option or operand.text == ANY) and name in _LEADERS:
                # An unknown option before a subcommand leaves no doubt once the subcommand is found.
                strict = name not in RUNNERS or (operand.after_option and name in SYSTEM_RUNNERS)
                ways.append((name, skipped, sure and strict))
        if not (ways := list(dict.fromkeys(ways))):
            break
    if "--" in command.words and "exec" in command.words[: (at := command.words.index("--"))]:
        yield command._replace(words=command.words[at + 1 :]), False


def _is_setting(runner: str, word: str) -> bool:
    return bool(re.match(r"[\w.-]+=|[-!]\Z", word)) or (runner.startswith("mise") and "@" in word)


def _tail(runner: str, command: Command, at: int, sure: bool) -> _Found:
    words = command.words[at:]
    if words[0] == ":::":  # With no command of its own, `parallel` runs each argument.
        yield from _script("\n".join(words[1:]), sure=sure)
    literal = not expands(*words)
    if runner == "uv run" and words[0].endswith(".py"):
        words = ("python", *words)
    if _asks_for_shell(command._replace(words=command.words[:at])):
        # The shell gets the words with most of their syntax escaped, but it expands variables again.
        yield from _script(" ".join(words), sure=False)
        if not literal or "$" in words[0]:
            yield _UNSEEN, sure
    if runner in ("xargs", "parallel"):
        # They add arguments of their own, at the end or where a placeholder stands.
        own = " ".join(command.words[1:at])
        placeholder = found[1] if (found := re.search(r"(?:-\w*[IJ] ?|--replace=)(\S+)", own)) else "{}"
        paths = _is_fed_paths(command, own)
        filled = tuple(word.replace(placeholder, TEXT) for word in words)
        filled = (*words, TEXT if paths else ANY) if filled == words else filled
        if not paths and (len(filled) > len(words) or any(word.startswith(placeholder) for word in words)):
            filled = (*filled, f"-{ANY}")  # Any options may be among them.
        words, command = filled, command._replace(marks_are_files=literal and paths)
    if runner in JOINERS:
        text = " ".join(words)
        # `parallel` quotes what it adds, and `ssh host "cd $DIR && …"` is too usual to refuse.
        as_words = literal if runner == "parallel" else runner == "ssh" and not expands(_CD.sub("", text))
        yield from _script(text, stdin=command.stdin, sure=sure, as_words=as_words)
    else:
        yield command._replace(words=words), sure


def _is_fed_paths(runner: Command, options: str) -> bool:
    """Whether all its input is what `find` lists. None of that starts with a dash."""
    source = Command(runner.fed_by)
    if runner.reads or runner.stdin is not None or re.search(r"(?:^| )(?:-\w*[ad]|--arg|--del)", options):
        return False
    plain = not any(_FIND_WRITES.match(word) or ANY in word for word in source.words[2:])
    return source.program == "find" and plain and not _FIND_WRITES.match("".join(source.words[1:2]))


def _actions(command: Command) -> _Found:
    words = command.words
    for at, word in enumerate(words):
        if word in _ACTIONS[family(command.program)]:
            end = next((end for end in range(at, len(words)) if words[end] in (";", "+")), len(words))
            found = _found_files(command) if command.program == "find" else TEXT
            inner = tuple(part.replace("{}", found) for part in words[at + 1 : end])
            inner = (*inner, TEXT) if command.program == "fd" and "{}" not in words else inner
            yield Command(inner, marks_are_files=not expands(*words[at + 1 : end])), True


def _found_files(find: Command) -> str:
    """What `{}` stands for. One `-name`, with nothing that undoes it, tells the end of the path."""
    names = [name for test, name in pairwise(find.words) if test == "-name"]
    if len(names) != 1 or not {"-o", "-or", "!", "-not", ","}.isdisjoint(find.words):
        return TEXT
    return f"{TEXT}/" + re.sub(rf"[*?{NAME}]|\[.*", TEXT, names[0])


def _splits_text(env: Command) -> bool:
    for one in scan(env):
        if isinstance(one, Operand):
            return False
        if one.name == "-S" or one.name.startswith("--s"):
            return True
    return False


def _shell(command: Command) -> _Found:
    words, letters, at = command.words, "", 1
    while at < len(words) and words[at].startswith(("-", "+")):
        letters += "c" if words[at] == "--command" else "" if words[at].startswith("--") else words[at]
        at += 2 if re.fullmatch(r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file", words[at]) else 1
    operands: Words = words[at:]
    if "c" in letters:
        yield from _script(operands[0] if operands else "", stdin=command.stdin, as_words=command.marks_are_files)
    elif operands and "s" not in letters and not re.search(r"\b(dev|proc|fd)/|stdin", operands[0]):
        # An expansion alone may be `-c`, or a pipe. Any other operand is a file, which we cannot see into.
        if not UNKNOWN.sub("", operands[0].replace(NAME, "x")):
            raise Unreadable("a shell may read commands that are not in the target")
        yield command._replace(words=operands), False
    elif command.stdin is not None and not (operands and "fd/" in operands[0]):
        yield from _script(command.stdin)
    elif words[1:] not in (("--version",), ("--help",)):
        raise Unreadable("a shell may read commands that are not in the target")


def _script(text: str, *, stdin: str | None = None, sure: bool = True, as_words: bool = False) -> _Found:
    """The commands of text that a shell is given. What the outer shell expands may be syntax, unless `as_words`."""
    with _trying(sure, len(text)):
        for command in parse_shell(UNKNOWN.sub(_CARRIER, text.replace(NAME, "*"))).readings:
            words, reads, writes, fed_by = (
                tuple(word.replace(_CARRIER, ANY) for word in part) for part in (*command[:3], command.fed_by)
            )
            own = command.stdin and command.stdin.replace(_CARRIER, ANY)
            yield Command(words, reads, writes, own or stdin, fed_by), sure
    if not as_words and expands(text):
        yield _UNSEEN, sure
