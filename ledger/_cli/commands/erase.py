from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from ledger._cli.answering import acting, agrees, whole_id
from ledger._cli.options import DEFAULT_DB, Db, Json, OptionalBy, Yes, parse_duration
from ledger._cli.terminal import complain, plain, print_json
from ledger._errors import ConfigurationError
from projections._display.inert import counted

if TYPE_CHECKING:
    from ledger._proof.erasure import Erasure

_MOST_NAMED = 20


def command(
    db: Db = DEFAULT_DB,
    subject: Annotated[str | None, typer.Option(metavar="TEXT", help="Erase the runs that name this person.")] = None,
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Erase this run.")] = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Erase the runs that have been idle for this long, such as 180d."),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Say why. Only a dry run may leave it out.")
    ] = None,
    mentions: Annotated[
        bool, typer.Option("--mentions", help="With --subject, also erase other runs that mention the person.")
    ] = False,
    override_retention: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="With --subject, erase despite the minimum retention, for this reason."),
    ] = None,
    by: OptionalBy = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be erased.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Destroy the content of runs and their children, for good.

    Say which with one of --subject, --run and --older-than. The ledger still verifies afterwards.
    """
    if [subject, run, older_than].count(None) != 2:
        raise ConfigurationError("say what to erase with exactly one of --subject, --run and --older-than")
    if reason is None and not dry_run:
        raise ConfigurationError("an erasure is recorded with its reason; give --reason")
    age = None if older_than is None else parse_duration(older_than)
    with acting(db, by, seal=not dry_run) as ledger:
        run_id = None if run is None else whole_id(ledger, run, "run", newest=False)
        why = "a dry run" if reason is None else reason
        erase = partial(
            ledger.erase,
            subject=subject,
            run_id=run_id,
            older_than=age,
            reason=why,
            by=by,
            mentions=mentions,
            override_retention=override_retention,
        )
        plan = None if yes or dry_run else erase(dry_run=True)
        question = f"{plan and _summary(plan)} This cannot be undone. Go ahead?"
        if plan and plan.names_lost:
            complain(_names_lost(plan))
        if plan and (plan.runs or plan.names_erased) and not agrees(question, "nothing was erased"):
            raise typer.Exit(1)
        done = erase(dry_run=dry_run)
    if as_json:
        print_json(done)
    else:
        print(_summary(done), *(f"  {run_id}" for run_id in (*done.runs, *done.names_erased) if dry_run), sep="\n")
    for notice in _notices(done):
        complain(notice)
    # Passing over held runs is what a retention job is meant to do. A person's request is left unmet.
    if done.residue or done.mentions or (done.held and age is None):
        raise typer.Exit(1)


def _summary(done: "Erasure") -> str:
    if not (done.runs or done.names_erased):
        if done.mentions:
            return "Nothing was erased: no run that names this subject has content and is free of holds."
        return "Nothing to erase: no run that matches has content" + (" and is free of holds." if done.held else ".")
    text = f"the content of {counted(done.contents, 'event')} in {counted(len(done.runs + done.names_erased), 'run')}"
    if done.names_erased:
        text += f" (in {len(done.names_erased):,}, only the events that name this person)"
    if done.approvals_expired:
        text += f", and {'expire' if done.dry_run else 'expired'} {counted(done.approvals_expired, 'waiting approval')}"
    if done.overridden:
        text += f", overriding the minimum retention of {counted(len(done.overridden), 'run')}"
    return f"{'Would erase' if done.dry_run else 'Erased'} {text}."


def _notices(done: "Erasure") -> Iterator[str]:
    for run_id in done.held:
        yield f"run {run_id} is on hold and keeps its content; see `ledger hold`"
    if done.names_lost:
        yield _names_lost(done)
    if done.mentions:
        for spelling in done.near_misses:
            yield f"{plain(spelling)!r} is on record too, and differs only in letter case or spacing"
        for run_id in done.mentions[:_MOST_NAMED]:
            yield f"run {run_id} mentions the subject"
        yield (
            f"the subject still stands in {counted(len(done.mentions), 'other run')}; "
            "`ledger export --subject` shows what is held, and --mentions erases that too"
        )
    if done.mentions_outside_runs:
        yield (
            f"the subject also stands in {counted(done.mentions_outside_runs, 'event')} of no run, "
            "such as a token or a policy's text, which cannot be erased"
        )
    if done.residue:
        yield (
            f"erased text may still be in the ledger's files: {done.residue}; run this command again later to clear it"
        )


def _names_lost(done: "Erasure") -> str:
    return (
        f"who approved, rejected or resolved {'would be' if done.dry_run else 'was'} erased too in "
        f"{counted(done.names_lost, 'case')}, where an earlier release did not store the name apart"
    )
