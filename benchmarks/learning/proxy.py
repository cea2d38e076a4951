"""A loopback proxy in front of the model, which meters and caches every arm's calls alike."""

import hashlib
import json
import os
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

from benchmarks.learning.forced_calls import as_calls, as_schema

PROVIDERS = {
    "anthropic": "https://api.anthropic.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "ollama": "http://localhost:11434/v1",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
LONGEST_REPLY = 1024  # Tokens. A small model can repeat itself for ever.
PATIENCE = 1800  # Seconds for one call: two cores read a long prompt slowly.
REFUSALS = (400, 500)  # The server's answer to one request, such as a tool call it cannot parse.


@dataclass
class Meter:
    calls: int = 0
    read: int = 0
    written: int = 0
    seconds: float = 0.0
    outage: str | None = None
    cut_short: list | None = None
    """The last call's messages, if its reply met the limit. To ask them again is no new call."""

    def count(self, request, reply):
        usage, choices = reply.get("usage") or {}, reply.get("choices", ())
        if request["messages"] != self.cut_short:
            self.calls += 1
            self.read += usage.get("prompt_tokens", 0)
        self.written += usage.get("completion_tokens", 0)
        is_cut = any(choice["finish_reason"] == "length" for choice in choices)
        self.cut_short = request["messages"] if is_cut else None


class Proxy(HTTPServer):
    """Serves `provider:name` or `provider:name@URL` at `self.url`, inside a `with`."""

    def __init__(self, spec, cache):
        provider, _, rest = spec.partition(":")
        self.model, _, url = rest.partition("@")
        base = url or os.environ.get(f"{provider.upper()}_BASE_URL") or PROVIDERS.get(provider)
        if not (self.model and base):
            raise SystemExit(
                f"Cannot reach {spec!r}. Write provider:name@URL, or provider:name with one of "
                f"{', '.join(PROVIDERS)} or with {provider.upper()}_BASE_URL set."
            )
        key = None if url else os.environ.get(f"{provider.upper()}_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.upstream = httpx.Client(base_url=base, headers=headers, timeout=PATIENCE)
        self.hosted, self.cache, self.meter = bool(key), cache, Meter()
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.forcing_url = self.url if self.hosted else f"{self.url}/forced"
        """Where a request that offers tools is sure to get well-formed calls."""

    def __enter__(self):
        self.cache.mkdir(parents=True, exist_ok=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, *exception):
        if kind is not KeyboardInterrupt:  # `shutdown` waits for the call in flight.
            self.shutdown()
        self.server_close()

    @contextmanager
    def metered(self):
        """Count the calls made inside. An outage stops the run, so no arm is scored on one."""
        self.meter = meter = Meter()
        try:
            yield meter
        finally:
            if meter.outage:
                raise SystemExit(f"The model failed: {meter.outage}\nRun again to resume.")

    def complete(self, request):
        """The status and body of the reply. A cached one is metered as if it were new."""
        started = time.perf_counter()
        request = self._levelled(request)
        digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        saved = self.cache / f"{digest}.json"
        if saved.exists():
            status, reply = 200, json.loads(saved.read_bytes())["reply"]
        else:
            status, reply = self._ask(request)
            if status == 200:
                saved.write_text(json.dumps({"request": request, "reply": reply}))
        self.meter.count(request, reply)
        self.meter.seconds += time.perf_counter() - started
        return status, reply

    def _levelled(self, request):
        """The same sampling for every arm. Hosted models, which may think, keep their defaults."""
        limit = request.get("max_tokens") or request.get("max_completion_tokens") or LONGEST_REPLY
        sampling = ("temperature", "top_p", "max_tokens", "max_completion_tokens")
        kept = {name: value for name, value in request.items() if name not in sampling}
        fixed = {} if self.hosted else {"temperature": 0, "max_tokens": min(limit, LONGEST_REPLY)}
        return kept | fixed | {"model": self.model}

    def _ask(self, request):
        try:
            response = self.upstream.post("chat/completions", json=request)
            if response.status_code in REFUSALS:
                return response.status_code, {"error": {"message": response.text}}
            return 200, response.raise_for_status().json()
        except (httpx.HTTPError, json.JSONDecodeError) as error:
            self.meter.outage = str(error) or repr(error)
            return 502, {"error": {"message": self.meter.outage}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_forced = "/forced/" in self.path
        status, reply = self.server.complete(as_schema(request) if is_forced else request)
        reply = as_calls(reply) if is_forced and status == 200 else reply
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Should-Retry", "false")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass
