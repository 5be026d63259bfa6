"""The `shapestep` command: one module a subcommand, each a thin client of the Python API."""

import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

INTERRUPTED = 128 + signal.SIGINT


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Ctrl-C ends it without a traceback, even in an import that turns the interrupt into another error."""
    was_interrupted = False

    def interrupt(*_: object) -> NoReturn:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    if handles := is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        from shapestep.cli.app import execute

        execute(sys.argv[1:] if arguments is None else arguments)
    except (KeyboardInterrupt, Exception):
        if not was_interrupted:
            raise
        sys.exit(INTERRUPTED)
    finally:
        if handles:
            signal.signal(signal.SIGINT, signal.default_int_handler)
