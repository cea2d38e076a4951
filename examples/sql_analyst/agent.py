"""A SQL analyst, with each step of memory wired by hand as a node."""

import os
from pathlib import Path

from database import report, sql_tools
from langchain.chat_models import init_chat_model
from langchain_core.messages import SystemMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from stand_in import stand_in

from reflexio_langgraph import Reflexio, Settings, with_lessons

MODEL = os.environ.get("AGENT_MODEL")  # It is the agent, and it reads the runs for memory.
SETTINGS = Settings(model_timeout=600)  # A model on a CPU can take minutes over a long prompt.
MAX_TOKENS = 1024  # A small model can repeat itself for ever.

INSTRUCTIONS = SystemMessage(
    "You answer questions about a shop's SQLite database, which has the tables orders and "
    "customers. Call one tool at a time, starting with run_query. After an error, call "
    "show_schema, then fix the query. Once you have the result, give it in one sentence."
)


def build(memory: Reflexio, database: Path):
    tools = sql_tools(database)
    model = (init_chat_model(MODEL, max_tokens=MAX_TOKENS) if MODEL else stand_in()).bind_tools(
        tools
    )

    def analyst(state: MessagesState) -> dict:
        messages = with_lessons(state["messages"], tools=tools)
        return {"messages": [model.invoke([INSTRUCTIONS, *messages])]}

    builder = StateGraph(MessagesState)
    builder.add_node("pre_retrieval", memory.nodes.pre_retrieval)
    builder.add_node("retrieve", memory.nodes.retrieve)
    builder.add_node("analyst", analyst)
    builder.add_node("tools", ToolNode(tools, handle_tool_errors=report))
    builder.add_node("evaluate", memory.nodes.evaluate)
    builder.add_node("reflect", memory.nodes.reflect)

    builder.add_edge(START, "pre_retrieval")
    builder.add_conditional_edges(
        "pre_retrieval", memory.nodes.should_run, {True: "retrieve", False: "analyst"}
    )
    builder.add_edge("retrieve", "analyst")
    builder.add_conditional_edges("analyst", tools_condition, {"tools": "tools", END: "evaluate"})
    builder.add_edge("tools", "analyst")
    builder.add_edge("evaluate", "reflect")
    builder.add_edge("reflect", END)
    return builder.compile().with_config(recursion_limit=30)  # A model can retry for ever.
