"""The `shapestep` command: one module a subcommand, each a thin client of the Python API."""

from shapestep.cli.app import main

__all__ = ["main"]
