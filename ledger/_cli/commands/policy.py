import json
import os
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from ledger._cli.options import DEFAULT_DB, Agent, Db, Json, Since, Until, parse_time
from ledger._cli.terminal import complain, plain, print_json
from ledger._errors import ConfigurationError

app = typer.Typer(help="Start, check, explain, replay or suggest a policy file.")

File = Annotated[str, typer.Argument(metavar="FILE", help="The policy file.")]
Cwd = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="Resolve relative targets from this folder, unless the record names one."),
]


@app.command()
def init(
    vendor: Annotated[
        str | None,
        typer.Argument(
            metavar="AGENT",
            help="The coding agent, claude-code or codex. Default: both.",
            autocompletion=lambda: ["claude-code", "codex"],
        ),
    ] = None,
    file: Annotated[str | None, typer.Argument(metavar="FILE", help="The file to write. Default: policy.toml.")] = None,
    db: Db = DEFAULT_DB,
    settings: Annotated[
        Path | None,
        typer.Option("--settings", metavar="FILE", help="Also protect this settings file, for hooks kept there."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a starter policy for a coding agent's hooks.

    The policy asks before publishing and deleting, and denies edits to itself, the hook settings and the ledger at
    --db. Run this in the project's folder.
    """
    from ledger._cli.starter import AGENTS, starter_policy, usual_settings
    from ledger._files import home_folder
    from ledger._policy.rules_file import parse
    from ledger._store.location import is_served

    if vendor and not file and vendor.endswith(".toml"):
        vendor, file = None, vendor
    if vendor is not None and vendor not in AGENTS:
        raise ConfigurationError(f"there is no starter policy for {vendor!r}; name claude-code or codex, or neither")
    if settings and not vendor:
        raise ConfigurationError("--settings is one agent's file; name claude-code or codex")
    agents, file = [vendor] if vendor else list(AGENTS), file or "policy.toml"
    scheme, is_url, rest = db.partition("://")
    store = None if is_url and not scheme.lower().startswith("sqlite") else _full(rest[1:] if is_url else db)
    path = _full(file)
    if path in (store, settings and _full(settings)):
        raise ConfigurationError(f"{file} is the ledger or the settings; give the policy a file of its own")
    text = starter_policy(agents, path, store, home_folder(), _full(settings) if settings else None, is_served(db))
    parse(text, file, os.path.abspath)  # A path may hold what no rule can, such as a `*`.
    try:
        content = text.encode()
        with path.open("wb" if force else "xb") as written:
            written.write(content)
    except FileExistsError:
        raise ConfigurationError(f"{file} exists; name another file, or replace it with --force") from None
    except UnicodeEncodeError:
        raise ConfigurationError("a policy file is UTF-8, and the path of a file to protect is not") from None
    then = "give it to `ledger serve --policy`, and" if is_served(db) else "and then"
    print(plain(f"Wrote {file}. Read it, {then} install the hooks:"))
    # A URL may hold a password.
    where = [] if db == DEFAULT_DB else ["--db", db if store else "URL"]
    enforced = [] if is_served(db) else ["--policy", file]
    for agent in agents:
        flags = ["--settings", str(settings or usual_settings(agent)), *enforced, *where]
        print(plain(f"  ledger hook install {agent} {shlex.join(flags)}"))


@app.command()
def check(file: File, as_json: Json = False) -> None:
    """Load a policy file, and say what is wrong with it.

    If the file is refused, it names the place and the cause, and exits with 1. A warning alone gives 0.
    """
    from ledger._cli.results import CheckedLimit, CheckedPolicy, CheckedRule
    from ledger._policy.authority import text_digest
    from ledger._policy.rules import Rules, contents, warnings_of

    try:
        rules = Rules.load(file)
    except ConfigurationError as error:
        if as_json:
            print_json(CheckedPolicy(ok=False, error=str(error)))
        complain(str(error))
        raise typer.Exit(1) from None
    loaded, limits, digest = contents(rules).rules, contents(rules).limits, text_digest(rules.text)
    warnings = list(warnings_of(rules))
    for warning in warnings:
        complain(f"warning: {warning}")
    if as_json:
        listed = [CheckedRule(rule.id, rule.decision) for rule in loaded]
        budgets = [CheckedLimit(one.rule.id, one.rule.decision, f"{one.max:f}", one.window) for one in limits]
        print_json(CheckedPolicy(ok=True, rules=listed, limits=budgets, policy_digest=digest, warnings=warnings))
        return
    counts = ", ".join(f"{sum(rule.decision == kind for rule in loaded)} {kind}" for kind in ("allow", "ask", "deny"))
    print(f"{plain(file)} is valid. Rules: {counts}. {f'Limits: {len(limits)}. ' if limits else ''}Digest: {digest}")
    if all(rule.decision == "deny" for rule in loaded):
        print("No rule allows or asks, so every call is denied.")


@app.command()
def explain(
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE", help="The policy file. With --action, the default is the policy that judged the call."
        ),
    ] = None,
    action: Annotated[str | None, typer.Option(metavar="ID", help="Explain this recorded call.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="The agent that makes the call.")] = None,
    tool: Annotated[str | None, typer.Option(metavar="ID", help="The tool that is called.")] = None,
    given: Annotated[
        str | None, typer.Option("--input", metavar="JSON", help="The call's input, as a JSON object.")
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="What the call acts on, such as a path.")
    ] = None,
    action_class: Annotated[
        Literal["read", "write", "delete", "execute"] | None,
        typer.Option(
            "--class", metavar="CLASS", help="The tool's class: read, write, delete or execute. Default: write."
        ),
    ] = None,
    surface: Annotated[str | None, typer.Option(metavar="NAME", help="The system that the tool acts on.")] = None,
    server: Annotated[str | None, typer.Option(metavar="NAME", help="The server that the tool belongs to.")] = None,
    ancestor: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An agent above the caller. Name the parent first.")
    ] = None,
    sandbox: Annotated[
        Literal["offline", "networked"] | None,
        typer.Option("--confined", metavar="KIND", help="The call's sandbox, offline or networked. Default: none."),
    ] = None,
    cwd: Cwd = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show how each rule and limit judges one call.

    Describe the call with FILE, --agent and --tool, or name a recorded one with --action. No tool runs.
    """
    from ledger import PolicyRequest, Rules
    from ledger._cli.views import policy as view
    from projections._policy import explanation as policy_explanation

    rules = Rules.load(file) if file else None
    if action and not any((agent, tool, given, target, action_class, surface, server, ancestor, sandbox)):
        past = policy_explanation.explain_recorded(db, action, rules=rules, cwd=_folder(cwd))
        print_json(past) if as_json else view.print_past(past, with_text=rules is None)
        return
    if action or not (rules and agent and tool):
        raise ConfigurationError("describe a call with FILE --agent NAME --tool ID, or name one with only --action ID")
    request = PolicyRequest(
        agent=agent,
        tool_id=tool,
        input=_object(given or "{}"),
        action_class=action_class or "write",
        surface=surface,
        server=server,
        targets=tuple(target or ()),
        ancestors=tuple(ancestor or ()),
        cwd=_folder(cwd),
        sandbox=sandbox,
    )
    explanation = policy_explanation.explain(rules, request, db)
    print_json(explanation.model_dump(exclude={"text"})) if as_json else view.print_explanation(explanation)


@app.command()
def replay(
    file: File,
    db: Db = DEFAULT_DB,
    agent: Agent = None,
    since: Since = None,
    until: Until = None,
    cwd: Cwd = None,
    exit_code: Annotated[
        bool,
        typer.Option(
            "--exit-code", help="Exit with 1 if a decision would change, or else with 3 if one cannot be told."
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Show what a policy file would have decided differently.

    It judges the recorded calls again, and runs no tool.
    """
    from ledger import Rules
    from ledger._cli.views import policy as view
    from projections._policy import replay as policy_replay

    report = policy_replay.replay(
        db, Rules.load(file), agent=agent, since=parse_time(since), until=parse_time(until), cwd=_folder(cwd)
    )
    print_json(report) if as_json else view.print_replay(report)
    if exit_code and (report.changed or report.undecidable):
        raise typer.Exit(1 if report.changed else 3)


@app.command()
def suggest(
    db: Db = DEFAULT_DB, agent: Agent = None, since: Since = None, until: Until = None, as_json: Json = False
) -> None:
    """Print a least-privilege policy, from what each agent used."""
    from ledger._cli.results import SuggestedPolicy
    from projections._policy import suggestion as policy_suggestion

    text = policy_suggestion.suggest(db, agent=agent, since=parse_time(since), until=parse_time(until))
    if as_json:
        print_json(SuggestedPolicy(text))
    else:
        # A policy file is UTF-8, whatever the terminal's encoding.
        typer.echo(text.encode(), nl=False)


def _full(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _folder(path: str | None) -> str | None:
    return os.path.abspath(path) if path else None


def _object(text: str) -> dict[str, object]:
    from ledger._content.values import snapshot

    try:
        value = snapshot(json.loads(text)).value()
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"--input is not usable JSON: {error}") from None
    if not isinstance(value, dict):
        raise ConfigurationError("""--input must be a JSON object, such as '{"amount": 40}'""")
    return value
