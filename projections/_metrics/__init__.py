"""Counts and durations: their shape, how they are taken, and how they are shown."""
