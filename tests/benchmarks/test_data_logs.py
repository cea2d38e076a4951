"""The readers of chat and run logs, on made-up files in each source's layout."""

import inspect
import json

import pytest

from benchmarks import sources
from benchmarks.data import logs


def read(reader, files, **selection):
    def get(path):
        (text,) = (text for part, text in files.items() if part in path)
        return text if isinstance(text, str) else json.dumps(text)

    return [tuple(row.values()) for row in reader(get, **selection)]


@pytest.mark.parametrize("reader", logs.READERS)
def test_each_reader_takes_its_listed_sample(reader):
    samples = json.loads((sources.OURS / "samples.json").read_bytes())
    inspect.signature(reader).bind(None, **samples[reader.__name__])


def test_real_turns_leave_out_tool_output_slash_commands_and_home_folders():
    said = [("user", "Sort it"), ("assistant", "x" * 400 + "Done"), ("user", "Reverse it")]
    request = [{"role": role, "content": text} for role, text in said]
    table = f'request,programmer_id\nheld back,1\n"{request}",7\n'
    history = (
        "# aider chat started at 2020-01-01 09:00\n#### held back\n"
        "# aider chat started at 2020-01-02 09:00\n#### /add a.py\n> Added\n#### Fix a.py  \n\n"
        "Fixed.\n> Applied\n#### /diff\n#### Now /Users/kim/b.py  \n####   too\nDone.\n#### Thanks"
    )
    files = {"chat_data.csv": table, "chat-history.md": history}

    assert read(logs.turns_real, files, ids=["aider-1-2", "rhe-1"], unclear=["aider-1-2"]) == [
        ("aider-1-2", "2020-01-02", "Fix a.py", "Fixed.", "Now ~/b.py\n  too", "aider", None),
        ("rhe-1", "7", "Sort it", "x" * 396 + "Done", "Reverse it", "realhumaneval", False),
    ]


def test_reflections_keep_the_outcomes_up_to_the_first_success():
    end = "\nThought 1: Hm\n- not a reflection\nCorrect answer: Al\n\n"
    again = f"Question: Who?You have attempted to answer this.\nReflections:\n- Look.\n- Ask.{end}"
    trials = [
        f"--- BEGIN CORRECT AGENTS\nQuestion: Held?{end}--- BEGIN HALTED AGENTS\n"
        f"Question: Who?{end}",
        "",
        *[f"--- BEGIN CORRECT AGENTS\n{again}"] * 2,
    ]
    prompt = '"""Another."""\ndef add():\n"""Add two\n  numbers.\n>>> add()\n"""'
    run = {"prompt": prompt, "reflections": [" Carry. "], "is_solved": False}
    files = {
        "hotpotqa_runs": "".join(f"BEGIN TRIAL 1\n{trial}" for trial in trials),
        "mbpp_py": {"name": "add", **run},
        "humaneval_py": {"task_id": "HumanEval/3", **run},
        "alfworld_runs": [{}, {"name": "env_1", "memory": [], "is_success": True}],
        "webshop_runs": [{"name": "env_0", "memory": ["Pay less."], "is_success": False}],
    }
    sample = {"hotpotqa": [1], "mbpp": ["add"], "humaneval": [3], "alfworld": [1], "webshop": [0]}

    assert read(logs.reflections, files, **sample) == [
        ("hotpotqa/1", "hotpotqa", "Who?", ["Look.", "Ask."], [False, None, True], True),
        ("mbpp/add", "mbpp", "Add two numbers.", ["Carry."], None, False),
        ("humaneval/3", "humaneval", "Add two numbers.", ["Carry."], None, False),
        ("alfworld/env_1", "alfworld", None, [], [True], True),
        ("webshop/env_0", "webshop", None, ["Pay less."], [False] * 4, False),
    ]


def test_an_error_that_the_user_ignored_is_not_scored():
    context = "<user> Hi <system> Hello<user> Tea <system>"
    error = {"context": context, "error_text": " Milk?", "user_reaction": " Tea"}
    turns = [{"utterance": "Tea", "response": "Cake?"}, {"utterance": "No", "response": "Bye"}]
    files = {
        "train/a.json": {**error, "user_reaction_type": "Repeat or Rephrase"},
        "train/b.json": {**error, "user_reaction_type": "Ignore and Continue"},
        "filtered_dialogs/c.json": {"turns": turns},
    }
    sample = {"errors": {"x/e0": "a", "y/e1": "b"}, "lookalikes": {"z/1": "c"}}

    assert read(logs.corrections_ukp, files, **sample) == [
        ("x/e0", "Tea", "Milk?", "Tea", True, "repeat_or_rephrase"),
        ("y/e1", "Tea", "Milk?", "Tea", None, "ignore_and_continue"),
        ("z/1", "Tea", "Cake?", "No", False, "lookalike"),
    ]


def test_a_coding_turn_follows_the_last_text_of_the_agent_since_the_turn_before():
    said = [("user", "Go"), ("assistant", "Done"), ("assistant", ""), ("toolResult", "ok")]
    said += [("user", "Not /Users/kim"), ("user", "Well?")]
    messages = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in said]
    log = "\n".join(["{}", *(json.dumps({"message": message}) for message in messages)])

    assert read(logs.corrections_coding, {".jsonl": log}, labels={"6": True, "7": None}) == [
        ("large-session/6", "Go", "Done", "Not /home/user", True, "correction"),
        ("large-session/7", "Not /home/user", "", "Well?", None, "unclear"),
    ]
