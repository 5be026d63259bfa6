"""A Debug Adapter Protocol server: it lets an editor drive a session."""

from shapestep.dap.server import serve_stdio

__all__ = ["serve_stdio"]
