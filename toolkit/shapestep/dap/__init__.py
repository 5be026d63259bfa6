"""A Debug Adapter Protocol server: a session as seen from an editor."""

from shapestep.dap.server import serve_stdio

__all__ = ["serve_stdio"]
