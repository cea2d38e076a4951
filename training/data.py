"""The examples that the classifier is trained on. README.md gives their format and sources."""

import json
import random
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from reflexio_langgraph.learning.reading.classifier import LASTING, PLACES, Label, Place

EXAMPLES = Path(__file__).parent / "examples"
INTENTS = 500
RULES = 200


class Example(NamedTuple):
    text: str
    labels: tuple[Label, ...]
    """It has one of these."""
    place: Place
    group: str
    """Examples that are too alike to be tested on each other."""
    source: str = "ours"

    @property
    def is_lasting(self) -> bool:
        return self.labels[0] in LASTING


def is_for_training(key: str) -> bool:
    """Whether a person's real turns are trained on. The others' are kept for scoring."""
    return hashlib.sha256(key.encode()).digest()[0] % 2 == 0


def examples(data: Path) -> list[Example]:
    chance = random.Random(0)
    plain = [*_ours(), *_public(data, chance)]
    return [*plain, *_variants(plain, chance)]


def _ours() -> Iterator[Example]:
    for path in sorted(EXAMPLES.glob("*.txt")):
        scene, group = "", ""
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines()):
            if line.startswith("> "):
                scene, group = line, f"{path.name}:{number}"
            elif line and not line.startswith("#"):
                label, text = line.split(": ", 1)
                labels: Any = ("rule", "fact", "style") if label == "lesson" else (label,)
                place = PLACES[0 if " | " not in scene else 1 + ("?" in scene.split(" | ")[-1])]
                yield Example(text.replace("\\n", "\n"), labels, place, group)


def _public(data: Path, chance: random.Random) -> Iterator[Example]:
    def rows(name: str) -> list[dict[str, Any]]:
        lines = (data / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
        return [json.loads(line) for line in lines]

    ordinary: tuple[Label, ...] = ("none", "change", "mistake", "paste")
    for row in rows("turns_real"):
        if row["label"] is False and is_for_training(row["key"]):
            for text in (row["user"], row["previous_user"]):
                yield Example(text, ordinary, "reply", row["key"], "real")
    for row in chance.sample(rows("rules_real"), RULES):
        yield Example(row["text"], ("rule",), chance.choice(PLACES[:2]), row["key"], "rules")
    for row in rows("facts_xpersona"):
        label: Label = "fact" if row["language"] == "En" else "none"
        yield Example(row["text"], (label,), chance.choice(PLACES), row["text"], "persona")
    for name in ("intents_clinc", "intents_banking"):
        stored = [row for row in rows(name) if row["role"] == "store"]
        for row in chance.sample(stored, INTENTS):
            yield Example(row["text"], ordinary, chance.choice(PLACES), row["intent"], "intents")


def _variants(plain: list[Example], chance: random.Random) -> Iterator[Example]:
    """The same turns beside an ordinary one, and typed in haste.

    Without these, length, a capital or a full stop would decide.
    """
    ours = [each for each in plain if each.source == "ours"]
    asides: dict[str, list[str]] = {}
    for each in ours:
        if each.labels == ("none",):
            asides.setdefault(each.group, []).append(each.text)
    for each in ours:
        others = [text for text in asides.get(each.group, ()) if text != each.text]
        text = each.text
        if others and "paste" not in each.labels and chance.random() < 0.5:
            first, second = chance.sample([text, chance.choice(others)], 2)
            text = f"{first}{'' if first[-1] in '.?!' else '.'} {second}"
        elif text[-1] in ".?!":
            text = text[:-1].replace("'", "").replace(",", "" if chance.random() < 0.5 else ",")
        else:
            text += "."
        yield each._replace(text=text, source="variant")
