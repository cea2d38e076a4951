"""What `langgraph dev` serves. The server brings its own checkpointer."""

from agent import MODEL, SETTINGS, build

from reflexio_langgraph import Reflexio

memory = Reflexio("memory.db", model=MODEL, settings=SETTINGS)
graph = build(memory)
