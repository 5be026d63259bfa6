"""`python -m shapestep` is the `shapestep` command."""

from shapestep.cli import main

main()
