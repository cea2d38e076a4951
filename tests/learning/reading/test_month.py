"""A month of conversations, read with recorded replies: what does our code lose or add?

The conversations and labels are model-written, and the replies are those of a model that saw only
our prompts. Played back, they test the code around the model, and not any model.
"""

import json
from itertools import cycle
from pathlib import Path

from reflexio_langgraph import Reflexio, Settings
from reflexio_langgraph.testing import ScriptedChatModel

RECORDED = Path(__file__).parents[2] / "fixtures" / "month_replies.jsonl"


def reply_to(messages, row):
    """The recorded reply, with the ids that its lessons have in this prompt."""
    if "long-term memory" not in messages[0].text:
        return '{"gist": "", "others": []}'
    shown = map(json.loads, messages[-1].text.splitlines())
    ids = {line["text"]: line["saved"] for line in shown if "saved" in line}
    reply = json.dumps(row["reply"])
    for old, lesson in row["saved"].items():
        reply = reply.replace(f'"{old}"', f'"now {ids.get(lesson)}"')
    return reply.replace('"now L', '"L')


def holds(texts, words):
    return any(words.casefold() in text.casefold() for text in texts)


def test_what_a_capable_model_finds_is_kept_and_nothing_is_added():
    model = ScriptedChatModel(lambda messages: reply_to(messages, row))
    options = {"worker": "inline", "settings": Settings(max_attempts=1)}
    lost, junk, kept, rules = [], [], [], []
    with Reflexio(":memory:", model={"generation": model}, **options) as memory:
        for row in map(json.loads, RECORDED.read_text("utf-8").splitlines()):
            turns = list(zip(cycle(("user", "assistant")), row["turns"], strict=False))
            run_id = memory.publish(turns, user_id=row["user"])
            lessons = memory.lessons(user_id=row["user"])
            taught = [each.do for each in lessons if each.id in memory.run(run_id).taught]
            written = [
                {found["lesson"], found["quote"]}  # The quote stands in if a name was never said.
                for turn in row["reply"]["turns"]
                for found in turn.get("lessons", ())
                if not found.get("repeats")
            ]
            lost += [texts for texts in written if texts.isdisjoint(taught)]
            rules += [holds(taught, words) for words in row["learn"] or ()]
            junk += taught if row["learn"] == [] else []
            kept += [w for w in row["unlearn"] if holds((each.do for each in lessons), w)]
        assert memory.stats().queue.parked == 0
    assert (lost, junk, kept) == ([], [], [])
    assert sum(rules) >= 48, "Of the other four, three are there in other words."
