"""The MCP server. Each tool only calls the Python API."""
