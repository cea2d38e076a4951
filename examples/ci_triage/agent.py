"""A CI triage agent: `create_agent`, with memory as middleware and a check as its teacher."""

import os

from ci import TOOLS, check
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from stand_in import stand_in

from reflexio_langgraph import Reflexio, Settings

MODEL = os.environ.get("AGENT_MODEL")  # It is the agent, and it reads the runs for memory.
SETTINGS = Settings(model_timeout=600)  # A model on a CPU can take minutes over a long prompt.
MAX_TOKENS = 1024  # A small model can repeat itself for ever.

INSTRUCTIONS = (
    "You triage failed CI builds. Call one tool at a time, starting at once. "
    "When you are done, give the diagnosis in one sentence."
)


def build(memory: Reflexio):
    return create_agent(
        init_chat_model(MODEL, max_tokens=MAX_TOKENS) if MODEL else stand_in(),
        TOOLS,
        system_prompt=INSTRUCTIONS,
        middleware=[memory.middleware(evaluator=check)],
    )
