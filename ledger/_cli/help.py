"""The layout of `--help`. Typer's own shows Python types, and takes three times the lines."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

# Contexts, parameters and formatters are click's, which some releases of typer hold under a private name.


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments, flags = _parameters(self, ctx)
        needed = [_spelling(flag) for flag in flags if flag.required]
        return [*needed, "[OPTIONS]", *map(_usage, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, flags = _parameters(self, ctx)
        _section(formatter, "Arguments", [(_name(argument), _meaning(argument)) for argument in arguments])
        _section(formatter, "Options", [(_spelling(flag), _meaning(flag)) for flag in flags])


class Group(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        tasks: dict[str, list[tuple[str, str]]] = {}
        widest = max(map(len, self.commands))
        for name, command in self.commands.items():
            task = getattr(command, "rich_help_panel", None)
            summary = (command.help or "").partition("\n\n")[0]
            tasks.setdefault(task if isinstance(task, str) else "Commands", []).append((name.ljust(widest), summary))
        for task, rows in tasks.items():
            _section(formatter, task, rows)
        _section(formatter, "Options", [(_spelling(flag), _meaning(flag)) for flag in self.get_params(ctx)])


def _parameters(command: Command, ctx: Any) -> tuple[list[Any], list[Any]]:
    every = command.get_params(ctx)
    arguments = [parameter for parameter in every if parameter.param_type_name == "argument"]
    return arguments, [parameter for parameter in every if parameter not in arguments]


def _section(formatter: Any, title: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(title):
            formatter.write_dl(rows, col_max=min(24, formatter.width // 3))


def _name(argument: Any) -> str:
    return str(argument.metavar or argument.name.upper())


def _usage(argument: Any) -> str:
    words = _name(argument) + "..." * (argument.nargs != 1)
    return words if argument.required else f"[{words}]"


def _spelling(flag: Any) -> str:
    names = ", ".join(sorted(flag.opts, key=len))
    return names if flag.is_flag else f"{names} {flag.metavar}"


def _meaning(parameter: Any) -> str:
    default = f"Default: {parameter.default}." if isinstance(parameter.default, str) and parameter.show_default else ""
    repeatable = "Repeatable." if parameter.multiple else ""
    return " ".join(filter(None, [parameter.help, default, repeatable]))
