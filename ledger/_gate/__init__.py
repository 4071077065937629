"""The only way to record. Each command loads what it needs, lets the domain decide, and saves."""
