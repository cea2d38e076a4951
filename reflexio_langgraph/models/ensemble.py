"""`Models`: a model for each role, and the one way in which the library asks them."""

import hashlib
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

from langchain_core.embeddings import Embeddings
from langchain_core.runnables import Runnable, RunnableConfig

from reflexio_langgraph.errors import ConfigurationError, ModelError, OutageError
from reflexio_langgraph.limits import storable
from reflexio_langgraph.models import roles
from reflexio_langgraph.models.answers import Answer, instructions, read_answer
from reflexio_langgraph.models.chat import Chat
from reflexio_langgraph.models.hosted_embeddings import HostedEmbeddings
from reflexio_langgraph.models.minilm import MiniLMEmbeddings
from reflexio_langgraph.models.providers import Endpoint, from_langchain, parse_endpoint
from reflexio_langgraph.models.roles import ChatModel, Choice, ModelSpec, Pick, Role

log = logging.getLogger(__name__)

# Where LangChain's integrations keep the server that they call.
_PLACE_FIELDS = ("azure_endpoint", "base_url", "endpoint_url", "region_name", "project", "location")


class Models:
    """Settles every role at once, so that a mistake raises now and a new key changes nothing later.

    Args:
        spec: None for no LLM at all, "auto", "provider:model[@url]", a LangChain chat model,
            or a mapping from role to any of those.
        timeout: The seconds that one call to a chat model may take.
    """

    def __init__(self, spec: ModelSpec = None, *, timeout: float = 600.0) -> None:
        if not 0 < timeout < math.inf:
            raise ConfigurationError(f"A model's timeout must be above 0 seconds, not {timeout}.")
        self._timeout = timeout
        self._chat: dict[str, Chat] = {}
        self._choices: dict[str, Choice] = {}
        self._picks = roles.pick_models(spec)
        for role, (pick, why) in self._picks.items():
            try:
                self._choices[role] = Choice(role, self._assign_role(role, pick), why)
            except ConfigurationError as error:
                raise ConfigurationError(f"The {role} model ({why}): {error}") from None
        chosen = (f"{c.role}={c.model} ({c.why})" for c in self.choices() if c.model)
        log.info("Models: %s", ", ".join(chosen))

    def has(self, role: Role) -> bool:
        """Whether a chat model plays this role."""
        return role in self._chat

    def choices(self) -> list[Choice]:
        """Every role's model and what decided it. Holds no secrets."""
        return list(self._choices.values())

    @property
    def named(self) -> str | None:
        """Each chat role's model and server, with no secret. None if any is an object."""
        if not all(isinstance(self._picks[role][0], str) for role in self._chat):
            return None
        names = []
        for role, chat in self._chat.items():
            if isinstance(model := chat.model, Endpoint):
                name, place = f"{model.provider.name}:{model.model}", model.url
            else:
                name = str(self._choices[role].model)
                place = str([getattr(model, field, None) for field in _PLACE_FIELDS])
            # A digest, since a gateway's URL may hold a token.
            names.append(f"{role}={name}@{hashlib.sha256(place.encode()).hexdigest()[:12]}")
        return " ".join(names) or None

    def embedder(self) -> Embeddings:
        """The local MiniLM, unless another model was chosen for the embedding role."""
        return self._embedder

    def pin(self, path: str | Path | None = None) -> Path:
        """Write the models chosen by name to the settings file, where they outrank any key."""
        file = Path(path) if path else roles.settings_path()
        by_name = (c for c in self.choices() if isinstance(self._picks[c.role][0], str))
        pinned = {c.role: c.model for c in by_name if c.model and c.why != roles.AS_EVALUATION}
        roles.write_settings(file, pinned)
        return file

    def ask(
        self,
        role: Role,
        prompt: str,
        schema: type[Answer],
        *,
        system: str | None = None,
        max_tokens: int = 1024,
        timeout: float | None = None,
        check: Callable[[Answer], str | None] | None = None,
        on_tokens: Callable[[int], None] | None = None,
    ) -> Answer:
        """Get one validated answer, or raise `ModelError`. Retrying is left to the caller.

        Args:
            system: The instructions. They should not vary, so that a provider can cache them.
            max_tokens: Room for the answer. An application's own model keeps its own limit.
            check: Says what is wrong with an answer, if anything. The answer then goes back to the
                model once, with that reason. The second answer is returned unchecked or, if there
                is no usable one, the first, whose sound parts the caller can still keep.
            on_tokens: Is told what each reply cost, even one that is then rejected.
        """
        if role not in self._chat:
            raise ConfigurationError(f"No model plays {role!r}. Pass model={{{role!r}: ...}}.")
        who = f"The {role} model, {self._choices[role].model},"
        trace = RunnableConfig(
            run_name=f"reflexio.{schema.__name__.strip('_')}",
            tags=["reflexio"],
            metadata={"reflexio_role": role},
        )
        messages = [("system", storable(instructions(system, schema)))]

        def send(*turns: tuple[str, str]) -> Answer:
            messages.extend((speaker, storable(text)) for speaker, text in turns)
            deadline = time.monotonic() + (self._timeout if timeout is None else timeout)
            for reply in self._chat[role].replies(
                messages, schema, max_tokens, deadline, trace, who
            ):
                if on_tokens:
                    on_tokens(reply.tokens)
            try:
                if reply.unfinished:
                    raise ModelError(f"it was cut off or refused ({reply.unfinished})")
                return read_answer(reply.text, schema)
            except ModelError as error:
                raise ModelError(f"{who} gave no usable reply: {error}.") from None

        answer = send(("user", prompt))
        if not (reason := check and check(answer)):
            return answer
        objection = f"That reply failed a check:\n{reason}\nGive the whole reply again, corrected."
        try:
            return send(("assistant", answer.model_dump_json(by_alias=True)), ("user", objection))
        except OutageError:
            raise
        except ModelError:
            return answer

    def close(self) -> None:
        """Close the connections that were opened here. The application's own models stay open."""
        models = [chat.model for chat in self._chat.values()]
        for model in (*models, getattr(self._embedder, "endpoint", None)):
            if isinstance(model, Endpoint):
                model.close()

    def _assign_role(self, role: str, pick: Pick) -> str | None:
        """Give a role to a model, and return the model's name."""
        if role == "embedding":
            self._embedder = made = _embedder(pick)
            return _name_of(made.endpoint if isinstance(made, HostedEmbeddings) else pick)
        if pick is None:
            return None
        if not isinstance(pick, str | Runnable):
            raise ConfigurationError(f"Pass a name or a chat model, not {type(pick).__name__}.")
        chat = next((c for other, c in self._chat.items() if self._picks[other][0] is pick), None)
        if isinstance(pick, str):
            chat = chat or Chat(parse_endpoint(pick) or from_langchain(pick))
        self._chat[role] = chat = chat or Chat(cast(ChatModel, pick))
        return _name_of(chat.model if isinstance(chat.model, Endpoint) else pick)


def _embedder(pick: Pick) -> Embeddings:
    if isinstance(pick, Embeddings):
        return pick
    if not isinstance(pick, str):
        raise ConfigurationError("Pass 'local', 'provider:model' or a LangChain Embeddings.")
    provider, _, source = pick.partition(":")
    if provider == "local":
        return MiniLMEmbeddings(source) if source else MiniLMEmbeddings()
    if provider == "anthropic" or not source:
        raise ConfigurationError("Name an embedding model, as in 'openai:text-embedding-3-small'.")
    endpoint = parse_endpoint(pick)
    return HostedEmbeddings(endpoint) if endpoint else from_langchain(pick, embeddings=True)


def _name_of(model: object) -> str:
    if isinstance(model, str | Endpoint):
        return model.strip() if isinstance(model, str) else model.name
    name = getattr(model, "model_name", None) or getattr(model, "model", None)
    return f"{type(model).__name__}({name})" if isinstance(name, str) else type(model).__name__
