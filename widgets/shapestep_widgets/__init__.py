"""Notebook widgets over a shapestep session."""
