"""`ledger token`: the credentials of a server's agents and people."""

from typing import Annotated, Literal

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, OptionalBy, parse_duration
from ledger._cli.terminal import plain, print_json
from ledger._errors import ConfigurationError

app = typer.Typer(help="Issue, list and revoke the tokens of a server.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The agent or person that the token stands for.")]
Role = Annotated[
    Literal["agent", "approver", "auditor", "admin"],
    typer.Option("--role", metavar="ROLE", help="Give it the role agent, approver, auditor or admin."),
]
Expires = Annotated[
    str | None,
    typer.Option("--expires", metavar="DURATION", help="Let it expire after this long, such as 90d. Default: never."),
]


@app.command()
def add(name: Name, role: Role, expires: Expires = None, by: OptionalBy = None, db: Db = DEFAULT_DB) -> None:
    """Issue a token, and print it.

    Only its hash is kept, so it cannot be shown again.
    """
    from ledger import Ledger
    from ledger import _clock as clock
    from ledger._domain.times import shifted
    from ledger._gate.tokens import digest_of, new_token
    from ledger._runtime import run_sync

    seconds = None if expires is None else parse_duration(expires).total_seconds()
    if seconds is not None and not 0 < seconds <= 100 * 365 * 86400:
        raise ConfigurationError("--expires must be longer than zero, and at most 100 years")
    token = new_token()
    with Ledger(db) as ledger:
        expires_at = None if seconds is None else shifted(clock.now(), seconds)
        run_sync(ledger._gate.tokens.issue(name, role, digest_of(token), expires_at, by))
    print(token)


@app.command("list")
def list_(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the tokens, with their roles and whether they are still valid."""
    from ledger import Ledger
    from ledger import _clock as clock
    from ledger._cli.results import ListedToken
    from ledger._runtime import run_sync

    with Ledger(db, create=False, seal=False) as ledger:
        tokens = [
            ListedToken(one.name, one.role, one.issued_at, one.expires_at, one.revoked_at, one.state(clock.now()))
            for one in run_sync(ledger._gate.tokens.listed())
        ]
    if as_json:
        print_json(tokens)
        return
    width = max((len(token.name) for token in tokens), default=0)
    for token in tokens:
        until = f" until {token.expires_at[:16]}Z" if token.expires_at and token.state == "active" else ""
        print(f"{plain(token.name):{width}}  {token.role:8}  {token.state}{until}")
    if not tokens:
        print("There is no token yet. Issue one with `ledger token add NAME --role ROLE`.")


@app.command()
def revoke(name: Name, by: OptionalBy = None, db: Db = DEFAULT_DB) -> None:
    """Revoke a token. Every server refuses it within 5 seconds."""
    from ledger import Ledger
    from ledger._runtime import run_sync

    with Ledger(db, create=False) as ledger:
        run_sync(ledger._gate.tokens.revoke(name, by))
    print(f"The token of {plain(name)} is revoked.")
