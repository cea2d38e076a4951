import pytest
from fastapi.testclient import TestClient

from reflexio_langgraph.server import create_app
from reflexio_langgraph.testing import ScriptedChatModel
from tests.conversations import chat_graph
from tests.server.scene import AGENT_TOKEN, TOKEN, bearer


@pytest.fixture
def app(memory):
    graph = chat_graph(ScriptedChatModel(lambda messages: messages[-1].text))
    return create_app(memory, token=TOKEN, agent_token=AGENT_TOKEN, reviewer="rita", graph=graph)


@pytest.fixture
def stranger(app):
    return TestClient(app, base_url="http://localhost")


@pytest.fixture
def agent(app):
    return TestClient(app, base_url="http://localhost", headers=bearer(AGENT_TOKEN))


@pytest.fixture
def reviewer(app):
    return TestClient(app, base_url="http://localhost", headers=bearer(TOKEN))


@pytest.fixture
def site(app):
    """A client that has followed the printed link."""
    client = TestClient(app, base_url="http://localhost")
    client.get("/", params={"token": TOKEN}).raise_for_status()
    return client
