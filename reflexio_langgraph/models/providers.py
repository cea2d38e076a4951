"""The providers that a model's name can refer to, and where each one's key may be sent."""

import os
import re
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import ValidationError

from reflexio_langgraph.errors import ConfigurationError

# Ways to ask an OpenAI-compatible server for JSON, strictest first. llama.cpp takes the second.
Form = Literal["json_schema", "json_object_with_schema", "json_object", "prompt"]


@dataclass(frozen=True)
class Provider:
    """A service that reads its key from `<NAME>_API_KEY` and is moved by `<NAME>_BASE_URL`."""

    name: str
    url: str
    default_model: str | None = None
    """None for a server of the user's own, which needs no key and which "auto" never picks."""
    form: Form = "json_schema"

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def key(self) -> str | None:
        return os.environ.get(self.key_variable, "").strip() or None


# In the order in which "auto" looks for a key.
PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("anthropic", "https://api.anthropic.com", "claude-sonnet-5-6"),
        Provider(
            "gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-3.8-flash"
        ),
        Provider("openrouter", "https://openrouter.ai/api/v1", "google/gemini-3.8-flash"),
        Provider("deepseek", "https://api.deepseek.com", "deepseek-flash", "json_object"),
        Provider("minimax", "https://api.minimax.io/v1", "MiniMax-M3", "prompt"),
        Provider(
            "dashscope",
            "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
            "qwen-plus",
            "json_object",
        ),
        Provider("xai", "https://api.x.ai/v1", "grok-4.3"),
        Provider("moonshot", "https://api.moonshot.ai/v1", "kimi-k2.6", "json_object"),
        Provider("zai", "https://api.z.ai/api/paas/v4", "glm-5.1", "json_object"),
        Provider("openai", "https://api.openai.com/v1", "gpt-5.4-mini"),
        Provider("ollama", "http://localhost:11434/v1"),
        Provider("vllm", "http://localhost:8000/v1"),
    )
}


@dataclass(frozen=True)
class Endpoint:
    """One model at one URL. `name` holds no secret, and parses back to this endpoint."""

    name: str
    provider: Provider
    model: str
    url: str
    key: str | None = field(repr=False)

    @property
    def hosted(self) -> bool:
        """Whether this is the provider's own paid service."""
        return self.url == self.provider.url and self.provider.default_model is not None

    @property
    def self_hosted(self) -> bool:
        """Whether it is a server of the user's own: Ollama, vLLM, or one named by its URL."""
        is_named = self.name.endswith(f"@{self.url}") and not self.hosted
        return is_named or self.provider.default_model is None

    def foreign_headers(self, sdk: str) -> list[str]:
        """Headers that an SDK takes from the environment, but that were set for another URL."""
        if self.provider.name == sdk and self.key:
            return []
        lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").splitlines()
        custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
        return [*custom, "OpenAI-Organization", "OpenAI-Project"]


def parse_endpoint(text: str) -> Endpoint:
    """Read `provider[:model][@url]`.

    A key goes only to its provider's URL, or to the `<NAME>_BASE_URL` set beside it. Any other
    URL gets none, so neither a typo nor a settings file can send a key astray.
    """
    head, *at = re.split(r"@(?=\w+://)", text.strip(), maxsplit=1)
    provider_name, _, model = head.partition(":")
    provider = PROVIDERS.get(provider_name.lower())
    if provider is None:
        raise _no_such_provider(provider_name)
    model = model or provider.default_model or ""
    if not model or re.search(r"\s|@.*:\d", model):
        raise ConfigurationError(
            f"Name the model as '{provider.name}:model' or '{provider.name}:model@http://host/v1'."
        )
    home = _checked_url(os.environ.get(f"{provider.name.upper()}_BASE_URL") or provider.url)
    url = _checked_url(at[0]) if at else home
    name = f"{provider.name}:{model}" + (f"@{url}" if at else "")
    key = provider.key if url == home else None
    endpoint = Endpoint(name, provider, model, url, key)
    if endpoint.hosted and not key:
        raise ConfigurationError(f"{name} needs a key: set {provider.key_variable}.")
    if key and not (key.isascii() and key.isprintable()):
        raise ConfigurationError(f"{provider.key_variable} holds a character that no key has.")
    if provider.name != "anthropic" and find_spec("openai") is None:
        raise ConfigurationError(
            f"{name} needs the openai extra: pip install 'reflexio-langgraph[openai]'."
        )
    return endpoint


def is_ours(text: str) -> bool:
    """Whether a model's name starts with one of `PROVIDERS`, and so is for `parse_endpoint`."""
    return re.split("[:@]", text.strip())[0].lower() in PROVIDERS


def from_langchain(text: str, *, embeddings: bool = False) -> Any:
    """Build `provider:model` as LangChain's `init_chat_model` or `init_embeddings` does."""
    provider, _, model = text.strip().partition(":")
    if not model or not provider.isidentifier() or "://" in model:
        raise _no_such_provider(provider)
    if find_spec("langchain") is None:
        raise _no_such_provider(provider, " For those, pip install langchain.")
    try:
        if embeddings:
            return import_module("langchain.embeddings").init_embeddings(model, provider=provider)
        chat_models = import_module("langchain.chat_models")
        return chat_models.init_chat_model(model, model_provider=provider)
    except ValidationError as error:  # Its text would quote the settings, keys included.
        cause = error.errors()[0]["msg"]
    except Exception as error:  # noqa: BLE001 - each integration has errors of its own
        cause = " ".join(str(error).split())
    if re.search("^Unsupported|^Provider .* is not supported", cause):
        raise _no_such_provider(provider)
    raise ConfigurationError(f"LangChain cannot set up {provider}:{model}: {cause}")


def _no_such_provider(name: str, advice: str = "") -> ConfigurationError:
    return ConfigurationError(
        f"{name!r:.16} is not a provider. Pass a chat model, or write 'openai:model@URL', or "
        f"'provider:model' with one of {', '.join(PROVIDERS)}, or with any that LangChain's "
        f"init_chat_model knows, such as azure_openai or bedrock_converse.{advice}"
    )


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc or parts.query:
        raise ConfigurationError(
            "A model's URL must look like http(s)://host[:port]/path, with no password or query. "
            "If the server needs a key, use 'vllm:model' with VLLM_BASE_URL and VLLM_API_KEY."
        )
    return url.rstrip("/")
