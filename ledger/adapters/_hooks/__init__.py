"""Hooks for coding agents. Each hook is a fresh process, so all that links two of them is in the ledger."""
