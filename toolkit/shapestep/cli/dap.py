"""`shapestep dap`."""


def dap() -> None:
    """Serve the Debug Adapter Protocol on stdin and stdout, for VS Code and other editors."""
    from shapestep.dap import serve_stdio

    serve_stdio()
