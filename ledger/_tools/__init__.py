"""Declaring tools: their options, their contracts, and the context that they run in."""
