"""docs/reference/commands.md, made from the commands' own help. `scripts/reference` writes it anew."""

import re
from collections import Counter
from inspect import cleandoc

from ledger._cli.app import TASKS
from ledger._cli.help import rows
from tests.cli.tree import COMMANDS, ROOT_COMMAND
from tests.projections.schemas import SHAPES
from tests.support import ROOT

PAGE = ROOT / "docs/reference/commands.md"
OPENING = """\
<!-- scripts/reference writes this page from the help texts in ledger/_cli. Change those, and run it. -->

# Command reference

This page lists every command with its arguments and flags, in the words of `ledger COMMAND --help`.
[The command line](command-line.md) explains ids, times, exit codes, the environment, roles and completion.

```sh
ledger demo --db try.db
ledger runs --db try.db --since 1h
ledger receipt last --db try.db --format markdown
```
"""
_COMMON_FROM = 5
"""A flag is common if this many commands describe it in the same words."""


def generated():
    common = _common_flags()
    parts = [
        OPENING.rstrip(),
        _table(("Task", "Commands"), [(task, ", ".join(map(_link, names))) for task, names in TASKS.items()]),
        "## Common flags",
        "Every command takes `-h` or `--help`. Many take the flags below, and their entries only name them.",
        _parameters(common),
        "These flags go with `ledger` alone.",
        _parameters(rows(ROOT_COMMAND.params, "option")),
    ]
    for task, names in TASKS.items():
        parts.append(f"## {task}")
        for name in names:
            if name not in COMMANDS:
                parts += [f"### ledger {name}", _prose(ROOT_COMMAND.commands[name].help)]
            parts += (part for full in COMMANDS if full.split()[0] == name for part in _entry(full, common))
    return "\n\n".join(filter(None, parts)) + "\n"


def _common_flags():
    """Of the meanings that a flag has, only the most frequent."""
    uses = Counter(row for command in COMMANDS.values() for row in rows(command.params, "option"))
    meanings = {}
    for (spelling, meaning), count in uses.most_common():
        if count >= _COMMON_FROM:
            meanings.setdefault(spelling, meaning)
    return sorted(meanings.items())


def _entry(name, common):
    command = COMMANDS[name]
    flags = rows(command.params, "option")
    shared = [f"`{spelling.split()[0]}`" for spelling, meaning in common if (spelling, meaning) in flags]
    schemas = [
        f"[{schema}](../schemas/{schema}.schema.json)"
        for schema, (line, _) in SHAPES.items()
        if re.fullmatch(rf"{name}( [-A-Z].*)?", line or "")
    ]
    yield f"{'#' * (3 + name.count(' '))} ledger {name}"
    yield f"`ledger {name} {' '.join(command.collect_usage_pieces(None))}`"
    yield _prose(command.help)
    yield _parameters([*rows(command.params, "argument"), *(row for row in flags if row not in common)])
    named = {"Common flags": shared, "Schema": schemas}
    yield " ".join(f"{title}: {', '.join(items)}." for title, items in named.items() if items)


def _link(name):
    return f"[{name}](#ledger-{name})"


def _parameters(listed):
    return _table(("Argument or flag", "Meaning"), [(f"`{name}`", _prose(meaning)) for name, meaning in listed])


def _table(heads, body):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (heads, *body)]
    return "\n".join([lines[0], "|---|---|", *lines[1:]]) if body else ""


def _prose(text):
    """Flags, variables and quoted values become code, so that Markdown leaves them alone."""

    def as_code(found):
        return found[0] if found[0].startswith("`") else f"`{found[1] or found[0]}`"

    code = r"`[^`]+`|(?<!\w)'([^']+)'(?!\w)|(?<![\w-])--[a-z-]*|LEDGER_\w+|\$\{\w+\}|postgresql://|\*"
    return re.sub(code, as_code, " ".join(cleandoc(text).split()))


if __name__ == "__main__":
    PAGE.write_text(generated())
