"""`brakeline mcp`."""

import importlib.util

import typer

from brakeline.errors import InvalidInput


def mcp() -> None:
    """Serve the Model Context Protocol on standard input and output."""
    if importlib.util.find_spec("mcp") is None:
        raise InvalidInput("the MCP server needs its SDK: pip install 'brakeline[mcp]'")
    from brakeline.mcp_server.server import serve

    serve()


def register(app: typer.Typer) -> None:
    app.command()(mcp)
