"""Bug reports: writing one, and replaying it."""
