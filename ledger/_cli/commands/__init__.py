"""One module for each command that `app.TASKS` lists, with a trailing underscore where its name is a keyword.

A module has a function `command` or a `typer.Typer` named `app`. A docstring's first line is its row in
`ledger --help`. That imports them all, so each imports what is heavy inside its function.
"""
