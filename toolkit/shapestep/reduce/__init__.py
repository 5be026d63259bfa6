"""Shrinking a failure to a few nodes and small sizes: `criteria` says what fails, and `reducer` cuts."""
