"""What `langgraph dev` serves. The pipeline is the only user, so a run needs no user id."""

from agent import MODEL, SETTINGS, build

from reflexio_langgraph import Reflexio

memory = Reflexio("memory.db", model=MODEL, settings=SETTINGS, default_user="ci")
graph = build(memory)
