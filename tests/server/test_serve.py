import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.server import create_app, serve, serve_mcp
from tests.server.scene import TOKEN, bearer


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "memory.db")


@contextmanager
def command(database, *flags, **environment):
    """`serve` in a process of its own, stopped as a person would stop it."""
    with subprocess.Popen(
        [sys.executable, "-m", "reflexio_langgraph", "serve", "--db", database, *flags],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process.stdout
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]


def test_the_printed_link_opens_the_page_on_loopback(database):
    with command(database, "--port", "0", "--by", "Noor") as printed:
        link = printed.readline().split()[-1]
        page = httpx.get(link, follow_redirects=True, timeout=60)

    assert link.startswith("http://127.0.0.1:")
    assert "Noor" in page.text


def test_a_token_from_the_environment_is_used_and_not_printed(database):
    with command(database, "--port", "0", "--json", REFLEXIO_TOKEN=TOKEN) as printed:
        started = json.loads(printed.readline())
        url = f"{started['url']}/api/review/candidates"
        statuses = [
            httpx.get(url, headers=bearer(token), timeout=60).status_code
            for token in (TOKEN, started["agent_token"])
        ]

    assert started.keys() == {"url", "agent_token"}
    assert statuses == [200, 403]


def test_a_port_in_use_is_named(app):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigurationError, match=f"port {port}"):
            serve(app, port=port)


def test_a_missing_extra_is_named(memory, monkeypatch):
    for name in ("app", "mcp_tools", "mcp_sdk"):
        monkeypatch.delitem(sys.modules, f"reflexio_langgraph.server.{name}", raising=False)
    for name in ("fastapi", "mcp.types"):
        monkeypatch.setitem(sys.modules, name, None)

    with pytest.raises(ConfigurationError, match="`web` extra"):
        create_app(memory, token=TOKEN)
    with pytest.raises(ConfigurationError, match="`mcp` extra"):
        serve_mcp(memory, user_id="ana")
