"""LangMem and mem0: the real packages, on the same model and embedder, with telemetry off.

They are imported only when their cells run. `make bench` installs `requirements.txt` for them.
"""

import json
import logging
import os
from tempfile import TemporaryDirectory

from benchmarks.learning.arms import Cold, chat_model, embedder, vector_store

log = logging.getLogger(__name__)


class Peer(Cold):
    def learn(self, conversation):
        try:
            self.add(conversation.user, as_chat(conversation))
        except Exception:
            log.exception("%s could not learn from a conversation.", type(self).__name__)
            self.faults += 1


class LangMem(Peer):
    """Its background quickstart: a store manager reads each conversation."""

    learning_prompt = 1500

    def __init__(self, family, proxy):
        from langmem import create_memory_store_manager

        super().__init__(family, proxy)
        self.store = vector_store()
        self.manager = create_memory_store_manager(
            chat_model(proxy, proxy.forcing_url),
            namespace=("memories", "{user_id}"),
            store=self.store,
        )

    def add(self, user, messages):
        self.manager.invoke({"messages": messages}, {"configurable": {"user_id": user}})

    def recall(self, task):
        hits = self.store.search(("memories", task.user), query=task.request)
        return [hit.value["content"]["content"] for hit in hits]


class Mem0(Peer):
    """Its library quickstart: `add` after each conversation, and `search` before each answer."""

    learning_prompt = 8500

    def __init__(self, family, proxy):
        super().__init__(family, proxy)
        self.folder = TemporaryDirectory()
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=self.folder.name)  # Read on import.
        os.environ.pop("OPENROUTER_API_KEY", None)  # With it, mem0 would go round the proxy.
        from mem0 import Memory

        llm = {"model": proxy.model, "openai_base_url": proxy.url, "api_key": "none"}
        vectors = {"path": self.folder.name, "embedding_model_dims": 384}
        self.memory = Memory.from_config(
            {
                "llm": {"provider": "openai", "config": llm},
                "embedder": {"provider": "langchain", "config": {"model": embedder()}},
                "vector_store": {"provider": "qdrant", "config": vectors},
                "history_db_path": ":memory:",
            }
        )

    def add(self, user, messages):
        self.memory.add(messages, user_id=user)

    def recall(self, task):
        found = self.memory.search(task.request, filters={"user_id": task.user})
        return [hit["memory"] for hit in found["results"]]

    def close(self):
        self.memory.vector_store.client.close()
        self.folder.cleanup()


def as_chat(conversation):
    """User and assistant text only, since mem0 drops tool calls and their results."""
    chat = []
    for message in conversation.messages:
        calls = getattr(message, "tool_calls", [])
        text = " ".join(f"{call['name']}({json.dumps(call['args'])})" for call in calls)
        role = "assistant" if message.type == "ai" else "user"
        label = "Tool result: " if message.type == "tool" else ""
        chat.append({"role": role, "content": label + (text or message.text)})
    if conversation.complaint:
        chat.append({"role": "user", "content": conversation.complaint})
    return chat
