"""The causal chain: how it is built, and how it is shown."""
