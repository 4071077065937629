"""The gate of a ledger server, as its Python clients hold it."""
