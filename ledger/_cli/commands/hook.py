"""`ledger hook`. The hooks themselves start in `ledger._cli.main`, without typer; their entries here are the help."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, Tools
from ledger._cli.terminal import plain, print_json
from ledger._errors import ConfigurationError, StoreError

if TYPE_CHECKING:
    from collections.abc import Callable

    from ledger.adapters._hooks.flags import Flags

app = typer.Typer(help="Govern and record the tool calls of Claude Code or Codex.")


class Vendor(StrEnum):
    CLAUDE_CODE = "claude-code"
    CODEX = "codex"


Policy = Annotated[str | None, typer.Option("--policy", metavar="FILE", help="Enforce this policy file.")]
Observe = Annotated[bool, typer.Option("--observe", help="Record every call, and enforce nothing.")]
Name = Annotated[
    str | None,
    typer.Option(
        "--agent",
        metavar="NAME",
        help="Give the agent this name in runs and rules. Default: claude-code or codex, or the token's name.",
    ),
]
Watch = Annotated[
    list[str] | None,
    typer.Option("--watch", metavar="DIR", help="Measure what each call changes in this folder."),
]
NoMessages = Annotated[bool, typer.Option("--no-messages", help="Keep prompts and calls, but not what the model says.")]
OneVendor = Annotated[
    Vendor | None, typer.Argument(metavar="AGENT", help="Take only the hooks of claude-code, or of codex.")
]
Settings = Annotated[
    Path,
    typer.Option(
        "--settings",
        metavar="FILE",
        help="The agent's settings file, such as .claude/settings.local.json or .codex/hooks.json.",
    ),
]


@app.command("codex", help="Answer one Codex hook, whose payload is on stdin.")
@app.command("claude-code", help="Answer one Claude Code hook, whose payload is on stdin.")
def answer(
    context: typer.Context,
    policy: Policy = None,
    observe: Observe = False,
    db: Db = DEFAULT_DB,
    agent: Name = None,
    tools: Tools = None,
    token_file: Annotated[
        str | None,
        typer.Option(
            "--token-file", metavar="FILE", help="Read the server's token from this file. Default: LEDGER_TOKEN."
        ),
    ] = None,
    watch: Watch = None,
    no_messages: NoMessages = False,
) -> None:
    from ledger.adapters._hooks import entry, flags

    chosen = flags.Flags(str(context.info_name), db, policy, observe, agent, tools, token_file, tuple(watch or ()))
    raise typer.Exit(entry.main(chosen._replace(messages=not no_messages).words()))


@app.command()
def install(
    vendor: Annotated[Vendor, typer.Argument(metavar="AGENT", help="The coding agent, claude-code or codex.")],
    settings: Settings,
    policy: Policy = None,
    observe: Observe = False,
    db: Db = DEFAULT_DB,
    agent: Name = None,
    tools: Tools = None,
    watch: Watch = None,
    no_messages: NoMessages = False,
) -> None:
    """Add the hooks to an agent's settings file.

    The rest of the file is kept. Run it again to change the flags.
    With a server as --db, the token is taken from LEDGER_TOKEN and kept in a private file.
    """
    from ledger.adapters._hooks import flags
    from ledger.adapters._hooks import settings as hooks

    chosen = flags.Flags(
        vendor.value, db, policy, observe, agent, tools, watch=_folders(watch or []), messages=not no_messages
    )
    settings, access = settings.expanduser(), None
    if chosen.served:
        from ledger.adapters._hooks.served import granting

        access = granting.checked(chosen, settings)
        chosen = chosen._replace(db=access.url, token_file=access.token_file)
    else:
        chosen = _local(chosen)
    try:
        flags.parse(chosen.words())
    except flags.UsageError as error:
        raise ConfigurationError(str(error)) from None

    def change(found: hooks.Settings) -> hooks.Settings:
        if access:  # Once the settings are known to be readable, and before they name it.
            granting.grant(access)
        return hooks.install(found, chosen)

    changed = _edit(settings, [vendor], change, keeping=chosen.token_file)
    mode = "record every call and block none" if observe else f"enforce {chosen.policy or 'the policy of the server'}"
    print(plain(f"{'Installed' if changed else 'Already installed'} in {settings}: the hooks {mode}."))
    print(plain(f"The ledger is {chosen.db}."))
    if chosen.watch:
        print(plain(f"They measure what each call changes in {', '.join(chosen.watch)}."))
    if access:
        print(plain(f"The token is in {access.token_file}. The agent itself needs no LEDGER_TOKEN."))
    if changed and vendor is Vendor.CODEX:
        print("Codex skips new and changed hooks until you trust them, with /hooks.")


@app.command()
def uninstall(
    settings: Settings,
    vendor: OneVendor = None,
) -> None:
    """Take the hooks out of an agent's settings file.

    The rest of the file is kept, and so is the ledger. The copy of a server's token is deleted.
    """
    from ledger.adapters._hooks import settings as hooks

    vendors = [vendor] if vendor else list(Vendor)
    changed = _edit(settings.expanduser(), vendors, lambda found: hooks.uninstall(found, vendors))
    print(plain(f"Removed the hooks from {settings}." if changed else f"{settings} has none of our hooks."))


@app.command()
def doctor(
    vendor: OneVendor = None,
    settings: Annotated[
        Path | None, typer.Option("--settings", metavar="FILE", help="Check only the hooks in this file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether this folder's hooks are installed, trusted and firing.

    Run it in the folder where you start the agent. It changes nothing. Each problem comes with the command that
    mends it, and gives exit code 1.
    """
    from ledger._cli.views.doctor import diagnosis, print_reports
    from ledger.adapters._hooks.doctor import examine

    reports = examine(Path.cwd(), vendor and vendor.value, settings and Path(_absolute(str(settings))))
    found = diagnosis(reports)
    if as_json:
        print_json(found)
    else:
        print_reports(reports)
    raise typer.Exit(0 if found.ok else 1)


def _edit(path: Path, vendors: list[Vendor], change: "Callable[[Any], Any]", keeping: str | None = None) -> bool:
    """The hooks that go take their token with them."""
    from ledger.adapters._hooks import settings as hooks
    from ledger.adapters._hooks import settings_file

    earlier: set[Flags] = set()

    def noting(found: hooks.Settings) -> Any:
        earlier.update(hooks.flags_in(found, vendors))
        return change(found)

    changed = settings_file.edit(path, noting)
    for gone in {one.token_file: one for one in earlier if one.token_file not in (None, keeping)}.values():
        from ledger.adapters._hooks.served import granting

        if left := granting.withdraw(gone):
            print(plain(left))
    return changed


def _local(chosen: "Flags") -> "Flags":
    policy, tools = chosen.policy, chosen.tools
    if not policy and not chosen.observe:
        raise ConfigurationError("give --policy FILE to enforce a policy, or --observe to record only")
    if policy:
        from ledger import Rules

        Rules.load(policy := _absolute(policy))
    if tools:
        from ledger._tools.tool_map import ToolMap

        ToolMap(tools := _absolute(tools))
    return chosen._replace(db=_lasting(chosen.db), policy=policy, tools=tools)


def _folders(given: list[str]) -> tuple[str, ...]:
    from ledger._tools.options import real_paths

    for folder in (folders := real_paths(given, "--watch")):
        if not Path(folder).is_dir():
            raise ConfigurationError(f"cannot watch {folder}: it is not a folder")
    return folders


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _lasting(db: str) -> str:
    """The location as it must be written: the same from any folder, and with no password.

    A store that cannot be opened would block every call, so what can be found out now is.
    """
    from ledger._store import Store

    scheme, is_url, rest = db.partition("://")
    if is_url and scheme.lower().partition("+")[0] in ("postgres", "postgresql"):
        if ":" in rest.rpartition("@")[0] or "password" in unquote(rest.partition("?")[2]).lower():
            raise ConfigurationError("a settings file is no place for a password; use ~/.pgpass or PGPASSWORD")
        return db
    try:
        Store(db, "read").close()  # This also refuses what is neither a path nor a URL of ours.
        trouble = None
    except StoreError as error:
        trouble = error
    path = Path(_absolute(rest.removeprefix("/") if is_url else db))
    if not path.parent.is_dir():
        raise ConfigurationError(f"cannot keep a ledger at {path}: its folder does not exist")
    if trouble and path.exists() and path.stat().st_size:
        raise trouble
    return str(path)
