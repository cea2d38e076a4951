"""Train the classifier of user turns: `python -m training.train --data DIR`.

Each of a few networks is trained without one fold of the examples, and their answers on those
folds set the thresholds. The package ships them all and averages their answers.
"""

import argparse
import random
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from reflexio_langgraph.learning.reading import classifier
from reflexio_langgraph.learning.reading.classifier import LABELS, LASTING, PLACES, WORD_SLOTS
from reflexio_langgraph.models import MiniLMEmbeddings
from training.data import Example, examples

FOLDS = 4
EPOCHS = 14
BATCH = 64
# Each threshold is the lowest that lets through no more than this share of the other examples.
# Most of those are look-alikes, so ordinary talk sets off fewer.
FALSE_ALARMS = {"teaches": 0.055, "forgets": 0.003, "corrects": 0.04}


class Network(nn.Module):
    """What `classifier.classify` computes. With `words`, it learns its own token vectors."""

    def __init__(self, *, words: bool) -> None:
        super().__init__()
        size, width = (16, 64) if words else (384, 96)
        self.words = nn.Embedding(WORD_SLOTS, size) if words else None
        if self.words:
            nn.init.zeros_(self.words.weight)
        self.project = nn.Linear(size, width)
        self.convolve = nn.Linear(3 * width, width)
        self.decide = nn.Linear(width, len(LABELS), bias=False)
        self.place = nn.Parameter(torch.zeros(len(PLACES), len(LABELS)))
        self.dropout = nn.Dropout(0.3)

    def forward(self, inputs: list[Tensor], places: Tensor) -> Tensor:
        tokens = nn.utils.rnn.pad_sequence(inputs, batch_first=True)
        lengths = torch.tensor([len(each) for each in inputs])
        real = (torch.arange(tokens.shape[1]) < lengths[:, None])[..., None]
        if self.words:  # Whole rows drop out, as they will for a word that was never seen.
            tokens = (self.words(tokens) * self.dropout(torch.ones(*tokens.shape, 1))).sum(dim=2)
        states = self.dropout(self.project(tokens).relu()) * real
        padded = nn.functional.pad(states, (0, 0, 1, 1))
        triples = torch.cat((padded[:, :-2], padded[:, 1:-1], padded[:, 2:]), dim=2)
        pooled = (self.convolve(triples).relu() * real).amax(dim=1)
        return (self.decide(self.dropout(pooled)) + self.place[places]).log_softmax(dim=1)

    def layers(self) -> dict[str, Tensor]:
        return {
            **({"words": self.words.weight} if self.words else {}),
            "project": self.project.weight.T,
            "project_bias": self.project.bias[None],
            "convolve": self.convolve.weight.T,
            "convolve_bias": self.convolve.bias[None],
            "decide": self.decide.weight.T,
            "place": self.place,
        }


def batches(rows: list[int], inputs: list[Tensor]) -> Iterator[list[int]]:
    """Rows of about one length, so that little is padded."""
    rows = sorted(rows, key=lambda row: len(inputs[row]) * random.uniform(0.7, 1.3))
    starts = range(0, len(rows), BATCH)
    return (rows[start : start + BATCH] for start in random.sample(starts, len(starts)))


def train(name: str, inputs: list[Tensor], rows: list[Example]) -> None:
    torch.manual_seed(0)
    random.seed(0)
    allowed = torch.tensor([[label in row.labels for label in LABELS] for row in rows])
    places = torch.tensor([PLACES.index(row.place) for row in rows])
    folds = [zlib.crc32(row.group.encode()) // 4 % FOLDS for row in rows]
    chances, networks = torch.zeros(allowed.shape), []
    for fold in range(FOLDS):
        network = Network(words=name == "wording")
        seen = [at for at, each in enumerate(folds) if each != fold]
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
        rate, steps = 0.01 if network.words else 0.003, EPOCHS * -(-len(seen) // BATCH)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
        for _ in range(EPOCHS):
            for batch in batches(seen, inputs):
                logs = network([inputs[at] for at in batch], places[batch])
                right = logs.masked_fill(~allowed[batch], -1e4).logsumexp(dim=1)
                optimiser.zero_grad()
                (-0.97 * right.mean() - 0.03 * logs.mean()).backward()
                optimiser.step()
                schedule.step()
        network.eval().requires_grad_(False)
        for batch in batches([at for at, each in enumerate(folds) if each == fold], inputs):
            chances[batch] = network([inputs[at] for at in batch], places[batch]).exp()
        networks.append(network.layers())
    layers = {key: torch.stack([each[key] for each in networks]).half() for key in networks[0]}
    bars = thresholds(name, chances.numpy(), rows)
    np.savez_compressed(Path(classifier.__file__).with_name(name), **layers, **bars)


def thresholds(name: str, chances: np.ndarray, rows: list[Example]) -> dict[str, float]:
    tasks = {"teaches": LASTING, "forgets": ("forget",), "corrects": ("rule", "mistake")}
    bars = {}
    for task, labels in tasks.items():
        scores = chances[:, [LABELS.index(label) for label in labels]].sum(axis=1)
        wanted = np.array([row.labels[0] in labels for row in rows])
        bars[task] = bar = float(np.quantile(scores[~wanted], 1 - FALSE_ALARMS[task]))
        print(
            f"{name:8} {task:9} bar {bar:.3f}  finds {np.mean(scores[wanted] >= bar):.1%}", end=""
        )
        real = np.array([row.source == "real" for row in rows])
        print(f"  passes {np.mean(scores[real] >= bar):.1%} of real turns")
    return bars


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    rows = examples(parser.parse_args().data)
    texts = [classifier.as_input(row.text) for row in rows]
    train("wording", [torch.tensor(classifier.word_slots(text)) for text in texts], rows)
    embedder = MiniLMEmbeddings()
    train("minilm", [torch.tensor(embedder._token_vectors([text])[0]) for text in texts], rows)


if __name__ == "__main__":
    main()
