"""`shapestep dap`."""


def dap() -> None:
    """Serve the Debug Adapter Protocol, for VS Code and other editors.

    It speaks on stdin and stdout.
    """
    from shapestep.dap import serve_stdio

    serve_stdio()
