"""A run's receipt: its shape, how it is built, and how it is shown."""
