"""Classify a user's turn, or one sentence of it, with a small network on NumPy.

The network is a projection, one convolution and max pooling over a vector for each token. With the
default embedder those are MiniLM's. With any other they come from a table of hashed words, so that
nothing is downloaded unasked. `training/train.py` makes the weights and sets the thresholds.
"""

from __future__ import annotations

import re
import zlib
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from langchain_core.embeddings import Embeddings

from reflexio_langgraph.limits import clip
from reflexio_langgraph.models.minilm import is_default_minilm
from reflexio_langgraph.text.sentences import FENCED

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Label = Literal[
    "rule", "fact", "style", "temporary", "forget", "private", "paste", "play", "mistake", "change",
    "none",
]  # fmt: skip
"""What each means is in training/README.md."""
LABELS: tuple[Label, ...] = get_args(Label)
LASTING = LABELS[:4]

Place = Literal["opening", "reply", "answer"]
"""A turn opens the conversation, replies to the agent, or answers its question."""
PLACES: tuple[Place, ...] = get_args(Place)

TEXT_CHARS = 600
WORD_SLOTS = 8_192


class Chances(NamedTuple):
    """The probability of each label, and the thresholds that go with the weights."""

    of: dict[Label, float]
    bars: dict[str, float]

    @property
    def label(self) -> Label:
        return max(LABELS, key=self.of.__getitem__)

    @property
    def lasting(self) -> float:
        return sum(self.of[label] for label in LASTING)

    @property
    def forgets(self) -> bool:
        return self.of["forget"] >= self.bars["forgets"]

    @property
    def corrects(self) -> bool:
        return self.of["rule"] + self.of["mistake"] >= self.bars["corrects"]


def classify(text: str, place: Place, embedder: Embeddings) -> Chances:
    import numpy as np

    if is_default_minilm(embedder):
        net = _weights("minilm")
        [tokens] = embedder._token_vectors([as_input(text)])
    else:
        net = _weights("wording")
        tokens = net["words"][:, word_slots(as_input(text))].sum(axis=2)
    # The first axis of each layer runs over a few networks, whose answers are averaged.
    states = np.maximum(tokens @ net["project"] + net["project_bias"], 0)
    padded = np.pad(states, ((0, 0), (1, 1), (0, 0)))
    triples = np.concatenate((padded[:, :-2], padded[:, 1:-1], padded[:, 2:]), axis=2)
    pooled = np.maximum(triples @ net["convolve"] + net["convolve_bias"], 0).max(1, keepdims=True)
    odds = np.exp((pooled @ net["decide"])[:, 0] + net["place"][:, PLACES.index(place)])
    chances = (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)
    bars = {name: float(net[name]) for name in ("teaches", "forgets", "corrects")}
    return Chances(dict(zip(LABELS, chances.tolist(), strict=True)), bars)


def as_input(text: str) -> str:
    return clip(re.sub(FENCED, " `code` ", text).replace("’", "'").strip(), TEXT_CHARS)


def word_slots(text: str) -> list[list[int]]:
    """Two rows of the table for each word: the word's, and its ending's for one never seen."""
    words = ["^^", *re.findall(r"\w+|[^\w\s]", re.sub(r"\d+|'", "", text.lower())), "$$"]
    return [
        [zlib.crc32(part.encode(errors="replace")) % WORD_SLOTS for part in (word, f"-{word[-3:]}")]
        for word in words
    ]


@cache
def _weights(name: str) -> dict[str, NDArray[np.float32]]:
    import numpy as np

    with files(__package__).joinpath(f"{name}.npz").open("rb") as file, np.load(file) as stored:
        return {layer: stored[layer].astype(np.float32) for layer in stored}
