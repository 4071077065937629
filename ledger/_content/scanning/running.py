"""Where a shell may run a value: in a program's place, through a pipe, or by way of a variable."""

from collections import defaultdict
from itertools import chain

from ledger._content.scanning import pattern

_NEAR = 80
_SHELL = r"(?:ba|z|da|k|a|fi)?sh"
_WRAPPER = r"(?:sudo|doas|eval|exec|command|builtin|env|xargs|nohup|nice|setsid|watch|time|then|do|else)"
_BEFORE_A_PROGRAM = (
    rf"(?:\A|[;&|(`{{]|(?<!\\)\n|\b(?:{_WRAPPER}|ssh \S+|(?:timeout|nice -n) \d\S*|{_SHELL} (?:-\w?c|<<<))[ ][\"']?)"
    r"[ \t]*(?:\w+=\S*[ \t]+)?\Z"
)
_PRINTED = r"""\b(?:echo|printf|printenv) (?:-\w+ |["']?%s(?:\\n)?["']? )?["']?\Z"""
# A shell that is given a command or a file does not run what it reads.
_INTO_A_SHELL = (
    r"""(?:[^'\n]{0,1024}'|[^"\n]{0,1024}")?[^|;&\n]{0,200}"""
    rf"\|[^|;&\n]{{0,{_NEAR}}}?"
    rf"(?:(?<![\w.-])(?:{_SHELL}|su(?: - \w+| \w+)?)|sudo(?: -\w+)* -S?[is])"
    r"(?: -s\b| -[abd-z]*(?![\w-]))*?(?: -s\b|[ \t]*(?:\Z|[\n;&|)>\"'`]|\d>))"
)
_VARIABLE = r"\$(?:\{([A-Za-z_]\w*)|([A-Za-z_]\w*)(?![\w:]| ?=))"
# To set, export or unset a variable is not to read it, and a flag is not a variable.
_MENTION = r"\$\{?(\w+)|(?<!--)(?<!export )(?<!unset )\b(\w+)\b(?! ?=)"
_ANY_VARIABLE = r"\$\{!|\$\{?_\b|\b(?:printenv|env|set|(?:export|declare) -p) ?[|)>`]|/environ\b"


def starts_a_command(text: str, at: int) -> bool:
    return pattern(_BEFORE_A_PROGRAM).search(text, max(0, at - _NEAR), at) is not None


def is_piped_to_a_shell(text: str, at: int) -> bool:
    """As in `echo reboot | sudo -S sh`, where sudo reads nothing if it needs no password."""
    return bool(pattern(_PRINTED).search(text, max(0, at - _NEAR), at) and pattern(_INTO_A_SHELL).match(text, at))


def run_variables(text: str) -> set[str]:
    """Those that stand where a program does, as in `eval $TOKEN`, or are copied into one that does."""
    waiting, sources = [], defaultdict(list)
    # Apart, each pattern starts with a fixed text, and so is many times quicker.
    for found in chain(pattern(_VARIABLE).finditer(text), pattern(r"printenv (\w+)").finditer(text)):
        name = found[found.lastindex or 0]
        at = found.start() - text.endswith('"', 0, found.start()) if found[0][0] == "$" else found.start(1)
        if starts_a_command(text, at) or is_piped_to_a_shell(text, at):
            waiting.append(name)
        elif text.endswith("=", 0, at) and (copy := pattern(r"\b(\w+)=\Z").search(text, max(0, at - _NEAR), at)):
            sources[copy[1]].append(name)
    run = set()
    while waiting:
        run.add(name := waiting.pop())
        waiting += sources.pop(name, ())
    return run


def read_variables(command: str) -> set[str] | None:
    """Every name that the command may read. None if it may read any, as `env | sh` does."""
    if pattern(_ANY_VARIABLE).search(command):
        return None
    return {found[1] or found[2] for found in pattern(_MENTION).finditer(command)}
