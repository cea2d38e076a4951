"""The LangGraph side. `wrap`, the nodes and the middleware each drive one `LiveRun`."""

from reflexio_langgraph.nodes.current_run import awith_lessons, with_lessons
from reflexio_langgraph.nodes.replay import player
from reflexio_langgraph.nodes.state import Task
from reflexio_langgraph.nodes.steps import Nodes, add_nodes
from reflexio_langgraph.nodes.wrapper import wrap
from reflexio_langgraph.outcomes.verdicts import Evaluator

__all__ = [
    "Evaluator", "Nodes", "Task", "add_nodes", "awith_lessons", "player", "with_lessons", "wrap",
]  # fmt: skip
