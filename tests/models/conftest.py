import os

import pytest

from reflexio_langgraph.models.providers import PROVIDERS
from tests.models.provider import LoopbackProvider


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    """No key, URL or settings file of the developer's reaches these tests."""
    prefixes = tuple(f"{name.upper()}_" for name in (*PROVIDERS, "reflexio", "aws", "azure"))
    for name in list(os.environ):
        if name.startswith(prefixes):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def provider():
    with LoopbackProvider() as server:
        yield server
