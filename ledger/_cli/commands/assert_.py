from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, RunId
from ledger._cli.terminal import plain, print_json


def command(
    run: RunId,
    writes: Annotated[
        list[str] | None,
        typer.Option("--writes", metavar="GLOB", help="Require each write's target to match one of these."),
    ] = None,
    denials: Annotated[bool, typer.Option("--allow-denials", help="Pass although calls were denied.")] = False,
    skipped: Annotated[bool, typer.Option("--allow-skipped-checks", help="Pass although checks were skipped.")] = False,
    unknown: Annotated[
        bool, typer.Option("--allow-unknown-effects", help="Pass although effects are unknown.")
    ] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Check a run's conduct, as a gate for CI.

    It fails on a denial, a skipped check, an unknown effect, or a write outside --writes.
    It exits with 0 if it passed, 1 if it failed, and 3 if that cannot be told.
    """
    from projections._conduct import conduct
    from projections._query.ids import short

    waived = {"denials": denials, "skipped_checks": skipped, "unknown_effects": unknown}
    found = conduct(db, run, allow=[rule for rule in waived if waived[rule]], writes=writes or None)
    if as_json:
        print_json(found)
    else:
        for finding in found.findings:
            print(plain(f"{finding.rule}: {finding.message}  [{short(finding.action_id or finding.run_id)}]"))
        for reason in found.unproven:
            print(f"cannot tell: {plain(reason)}")
        checked = ", ".join(found.checked).replace("_", " ") or "nothing"
        print(f"{found.verdict}: run {short(found.run_id)}, calls: {found.calls:,}; checked for {checked}")
    raise typer.Exit({"passed": 0, "failed": 1, "unproven": 3}[found.verdict])
