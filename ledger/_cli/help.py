"""What `--help` and completion show. Typer's own layout has Python types, and takes three times the lines."""

from typing import Any, Literal

from typer.core import TyperCommand, TyperGroup

# Contexts, parameters and formatters are click's, which some releases of typer hold under a private name.

Row = tuple[str, str]


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        needed = [_spelling(flag) for flag in _of_kind(self.params, "option") if flag.required]
        return [*needed, "[OPTIONS]", *map(_usage, _of_kind(self.params, "argument"))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _section(formatter, "Arguments", rows(self.get_params(ctx), "argument"))
        _section(formatter, "Options", rows(self.get_params(ctx), "option"))

    def shell_complete(self, ctx: Any, incomplete: str) -> list[Any]:
        return _bare(super().shell_complete(ctx, incomplete))


class Group(TyperGroup):
    def shell_complete(self, ctx: Any, incomplete: str) -> list[Any]:
        return _bare(super().shell_complete(ctx, incomplete))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        tasks: dict[str, list[Row]] = {}
        widest = max(map(len, self.commands))
        for name, command in self.commands.items():
            task = getattr(command, "rich_help_panel", None)
            summary = (command.help or "").partition("\n\n")[0]
            tasks.setdefault(task if isinstance(task, str) else "Commands", []).append((name.ljust(widest), summary))
        for task, listed in tasks.items():
            _section(formatter, task, listed)
        _section(formatter, "Options", rows(self.get_params(ctx), "option"))


def rows(parameters: list[Any], kind: Literal["argument", "option"]) -> list[Row]:
    """How each is written, and what it means."""
    return [(_spelling(parameter), _meaning(parameter)) for parameter in _of_kind(parameters, kind)]


def _bare(completions: list[Any]) -> list[Any]:
    """Typer passes a description through rich, which is slow to load, and wraps it into what fish takes for words."""
    for completion in completions:
        completion.help = None
    return completions


def _of_kind(parameters: list[Any], kind: str) -> list[Any]:
    return [parameter for parameter in parameters if parameter.param_type_name == kind]


def _section(formatter: Any, title: str, listed: list[Row]) -> None:
    if listed:
        with formatter.section(title):
            formatter.write_dl(listed, col_max=min(24, formatter.width // 3))


def _usage(argument: Any) -> str:
    words = _spelling(argument) + "..." * (argument.nargs != 1)
    return words if argument.required else f"[{words}]"


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    names = ", ".join(sorted(parameter.opts, key=len))
    return names if parameter.is_flag else f"{names} {parameter.metavar}"


def _meaning(parameter: Any) -> str:
    default = f"Default: {parameter.default}." if parameter.default and parameter.show_default else ""
    repeatable = "It may be repeated." if parameter.multiple else ""
    return " ".join(filter(None, [parameter.help, default, repeatable]))
