"""One module for each command, named after it (with a trailing underscore where that is a keyword).

A module has `GROUP`, its heading in `ledger --help`, and either a function `command` or a `typer.Typer` named `app`.
`ledger --help` imports them all, so each imports what is heavy inside its function.
"""
