"""The MCP SDK's server, which has another name and home in each major version."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

from mcp.types import ToolAnnotations

_IS_FIRST = version("mcp").startswith("1.")
_home = "mcp.server.fastmcp" if _IS_FIRST else "mcp.server.mcpserver"

ToolError: type[Exception] = import_module(f"{_home}.exceptions").ToolError


def new_server(name: str, instructions: str) -> Any:
    if _IS_FIRST:
        return import_module(_home).FastMCP(name, instructions=instructions, log_level="WARNING")
    server = import_module(_home).MCPServer
    return server(name, instructions=instructions, version=version(name), log_level=None)


def hints(**named: bool) -> ToolAnnotations:
    """By their names in the protocol, which both versions read."""
    return ToolAnnotations.model_validate(named)
