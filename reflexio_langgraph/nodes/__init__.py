"""The LangGraph side: three ways in to one `LiveRun`, which holds each step once."""

from typing import TYPE_CHECKING, Any

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.nodes.lookup import awith_lessons, with_lessons
from reflexio_langgraph.nodes.payloads import Task
from reflexio_langgraph.nodes.replay import player
from reflexio_langgraph.nodes.splice import add_nodes
from reflexio_langgraph.nodes.steps import Nodes
from reflexio_langgraph.nodes.verdicts import Evaluator
from reflexio_langgraph.nodes.wrapper import wrap

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.tools import BaseTool

__all__ = [
    "Evaluator", "Nodes", "Task", "add_nodes", "awith_lessons", "middleware", "player",
    "tools", "with_lessons", "wrap",
]  # fmt: skip


def tools(ctx: Context, *, manage: bool) -> "list[BaseTool]":
    """The agent's own tools. LangChain's tools are imported only now."""
    from reflexio_langgraph.nodes.agent_tools import make_tools

    return make_tools(ctx, manage=manage)


def middleware(ctx: Context, *, evaluator: Evaluator | None = None) -> "AgentMiddleware[Any, Any]":
    """Memory for `create_agent`. It needs `langchain`, which is imported only now."""
    try:
        from reflexio_langgraph.nodes.hooks import ReflexioMiddleware
    except ImportError as error:
        raise ConfigurationError(
            "middleware() needs langchain: pip install 'reflexio-langgraph[middleware]'."
        ) from error
    return ReflexioMiddleware(ctx, evaluator)
