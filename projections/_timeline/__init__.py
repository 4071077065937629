"""A run's events in order, in words."""
