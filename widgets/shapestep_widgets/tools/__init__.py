"""Tabs and cards that are written in Python alone. Each module defines an `extension.Tool` named `TOOL`."""
