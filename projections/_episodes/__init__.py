"""Runs as episodes for learning pipelines."""
