"""Showing recorded text so that it stays text."""
