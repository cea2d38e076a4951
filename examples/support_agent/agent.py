"""An assistant for a shop's support staff, which learns from their corrections."""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.chat_models import init_chat_model
from shop import TOOLS
from stand_in import stand_in

from reflexio_langgraph import Reflexio, Settings

MODEL = os.environ.get("AGENT_MODEL")  # It is the agent, and it reads the runs for memory.
SETTINGS = Settings(model_timeout=600)  # A model on a CPU can take minutes over a long prompt.
MAX_TOKENS = 1024  # A small model can repeat itself for ever.

INSTRUCTIONS = (
    "You help a shop's support staff. Look the order up, settle the complaint with one of your "
    "tools, and say in one sentence what you did."
)


def build(memory: Reflexio, checkpointer=None):
    graph = create_agent(
        init_chat_model(MODEL, max_tokens=MAX_TOKENS) if MODEL else stand_in(),
        TOOLS,
        system_prompt=INSTRUCTIONS,
        middleware=[HumanInTheLoopMiddleware({"issue_refund": True})],  # A person approves each.
        checkpointer=checkpointer,
    )
    return memory.wrap(graph)
