"""A run's events, folded into what happened."""
