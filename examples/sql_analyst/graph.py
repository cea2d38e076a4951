"""What `langgraph dev` serves."""

from pathlib import Path

from agent import MODEL, SETTINGS, build
from database import create_shop

from reflexio_langgraph import Reflexio

memory = Reflexio("memory.db", model=MODEL, settings=SETTINGS)
graph = build(memory, create_shop(Path("shop.db")))
