"""Every command and its parameters, as the parser has them."""

from typer.main import get_command

from ledger._cli.app import build


def _walk(command, words):
    if not hasattr(command, "commands"):
        yield " ".join(words), command
    for name, below in getattr(command, "commands", {}).items():
        yield from _walk(below, [*words, name])


ROOT_COMMAND = get_command(build())
COMMANDS = dict(_walk(ROOT_COMMAND, []))


def flags(name):
    return {flag: option for option in COMMANDS[name].params for flag in option.opts if flag.startswith("-")}
