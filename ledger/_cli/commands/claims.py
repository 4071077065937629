from ledger._cli.options import DEFAULT_DB, Agent, Db, Json, Labels, OnlyRun, Since, Until, parse_labels, parse_time
from ledger._cli.terminal import complain, plain, print_json


def command(
    run: OnlyRun = None,
    agent: Agent = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """List claims of passing tests that the record does not support.

    The agent said that tests pass when they had last failed, or had not run. This is inferred from its wording, so
    read each one.
    """
    from projections._claims import claims
    from projections._query.ids import short
    from projections._receipt.words import claim_words

    labels, since, until = parse_labels(label), parse_time(since), parse_time(until)
    found = list(claims(db, run=run, agent=agent, labels=labels, since=since, until=until))
    if as_json:
        print_json(found)
        return
    for claim in found:
        print(plain(f"run {short(claim.run_id)}  {claim_words(claim)}"))
    if not found:
        complain("no answer claims passing tests against the record")
