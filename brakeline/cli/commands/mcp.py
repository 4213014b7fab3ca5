"""`brakeline mcp`."""

import typer

from brakeline import distribution


def mcp() -> None:
    """Serve the Model Context Protocol on standard input and output."""
    distribution.require("mcp", "mcp", "the MCP server")
    from brakeline.mcp_server.server import serve

    serve()


def register(app: typer.Typer) -> None:
    app.command()(mcp)
