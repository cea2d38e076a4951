"""Read the public sets that are chat and run logs, for `benchmarks.sources`.

A reader gives the rows that `samples.json` names, in that order. The rest is held back.
"""

import ast
import csv
import json
import re
from io import StringIO
from itertools import groupby

AIDER = "Aider-AI/aider/5dc9490bb35f9729ef2c95d00a19ccd30c26339c"
PI = "badlogic/pi-mono/83378aad7e74a0e2bb8f37c007a9685fb4609d8a"
REALHUMANEVAL = "clinicalml/realhumaneval/29de154c63003532bc8c26437b509b7b3e481790"
REFLEXION = "noahshinn/reflexion/218cf0ef1df84b05ce379dd4a8e47f17766733a0"
UKP = (
    "UKPLab/emnlp2023-learning-from-free-text-human-feedback"
    "/752a7178e5f7e8e185019113e237b9138b9522a0"
)


def turns_real(get, ids, unclear):
    """Model-labelled: each turn states no lasting rule, or is listed as `unclear`."""
    table = list(csv.DictReader(StringIO(get(f"{REALHUMANEVAL}/data/chat_data.csv"))))
    history = get(f"{AIDER}/tests/fixtures/chat-history.md")
    chats = re.split(r"(?m)^# aider chat started at ", history)[1:]
    for name in ids:
        prefix, number, *at = name.split("-")
        if prefix == "rhe":
            row = table[int(number)]
            source, key = "realhumaneval", row["programmer_id"]
            turns = [(m["role"] == "user", m["content"]) for m in ast.literal_eval(row["request"])]
        else:
            started, *lines = chats[int(number)].splitlines()
            source, key = "aider", started.split()[0]
            turns = list(_aider_turns(lines))[: int(at[0]) + 1]
        *_, previous, user = (text for by_user, text in turns if by_user)
        texts = _exchange(previous[:400], turns[-2][1][-400:], user[:1500])
        label = None if name in unclear else False
        yield {"id": name, "key": key, **texts, "source": source, "label": label}


def _aider_turns(lines):
    """Give (by the user, text) for each turn, without tool output (`>`) or slash commands."""
    said = (line for line in lines if line.strip() and not line.startswith(">"))
    for by_user, group in groupby(said, lambda line: line.startswith("#### ")):
        kept = [line.removeprefix("#### ") for line in group if not line.startswith("#### /")]
        if kept:
            yield by_user, "\n".join(map(str.rstrip, kept)).strip() if by_user else "\n".join(kept)


def reflections(get, hotpotqa, mbpp, humaneval, alfworld, webshop):
    log = get(f"{REFLEXION}/hotpotqa_runs/root/ReAct/reflexion/100_questions_5_trials.txt")
    yield from _hotpotqa(log, hotpotqa)
    for family, names, path in [
        ("mbpp", mbpp, "mbpp_py/mbpp-py._reflexion_5_gpt-4_pass_at_k_1_py"),
        ("humaneval", humaneval, "humaneval_py_pass_at_1/reflexion_humaneval_py_pass_at_1"),
    ]:
        log = get(f"{REFLEXION}/programming_runs/root/reflexion_{path}.jsonl")
        runs = map(json.loads, log.splitlines())
        named = {run.get("name") or int(run["task_id"].split("/")[1]): run for run in runs}
        for name in names:
            run = named[name]
            prose = re.findall(r"(?s)(\"{3}|'{3})(.*?)\1", run["prompt"])[-1][1]
            task = " ".join(prose.partition(">>>")[0].split())
            yield _task(family, name, task, run["reflections"], None, run["is_solved"])
    for family, numbers, folder, count in [
        ("alfworld", alfworld, "root/reflexion_run_logs", 15),
        ("webshop", webshop, "reflexion_run_logs_1", 4),
    ]:
        path = f"{REFLEXION}/{family}_runs/{folder}/env_results_trial_"
        trials = [json.loads(get(f"{path}{trial}.json")) for trial in range(count)]
        for number in numbers:
            outcomes = [trial[number]["is_success"] for trial in trials]
            last = trials[-1][number]
            yield _task(family, last["name"], None, last["memory"], outcomes, any(outcomes))


def _hotpotqa(log, numbers):
    """Number the questions as the log first shows them, and keep the most reflections shown."""
    trials, outcomes, notes = log.split("BEGIN TRIAL ")[1:], {}, {}
    for at, trial in enumerate(trials):
        for verdict, runs in re.findall(r"(?s)BEGIN (\w+) AGENTS(.*?)(?=-+ BEGIN|\Z)", trial):
            for run in runs.split("\nCorrect answer: ")[:-1]:
                prompt = run.partition("Question: ")[2].partition("\nThought 1:")[0]
                question = prompt.partition("You have attempted to answer")[0].strip()
                outcomes.setdefault(question, [None] * len(trials))[at] = verdict == "CORRECT"
                notes[question] = max(notes.get(question, []), prompt.split("\n- ")[1:], key=len)
    questions = list(outcomes)
    for number in numbers:
        task = questions[number]
        yield _task("hotpotqa", number, task, notes[task], outcomes[task], any(outcomes[task]))


def _task(family, name, task, notes, outcomes, solved):
    if outcomes and solved:
        outcomes = outcomes[: outcomes.index(True) + 1]
    run = {"reflections": [note.strip() for note in notes], "outcomes": outcomes, "solved": solved}
    return {"id": f"{family}/{name}", "family": family, "task": task, **run}


def corrections_ukp(get, errors, lookalikes):
    """Both `errors` and `lookalikes` give the file that holds each id."""
    for name, path in errors.items():
        row = json.loads(get(f"{UKP}/data/preprocessed/erroneous/train/{path}.json"))
        previous = row["context"].rpartition("<user>")[2].partition("<system>")[0]
        texts = _exchange(*map(str.strip, (previous, row["error_text"], row["user_reaction"])))
        kind = row["user_reaction_type"].lower().replace(" ", "_")
        label = None if kind == "ignore_and_continue" else True
        yield {"id": name, **texts, "label": label, "kind": kind}
    for name, path in lookalikes.items():
        turns = json.loads(get(f"{UKP}/data/analysis/filtered_dialogs/{path}.json"))["turns"]
        at = int(name.rpartition("/")[2])
        said = turns[at - 1]["utterance"], turns[at - 1]["response"], turns[at]["utterance"]
        yield {"id": name, **_exchange(*map(str.strip, said)), "label": False, "kind": "lookalike"}


def corrections_coding(get, labels):
    """The `labels` are model-labelled, and keyed by the line of the transcript."""
    kinds = {True: "correction", False: "ordinary", None: "unclear"}
    log = get(f"{PI}/packages/coding-agent/test/fixtures/large-session.jsonl")
    previous = reply = ""
    for number, line in enumerate(log.splitlines(), 1):
        message = json.loads(line).get("message", {})
        blocks = message.get("content", [])
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text").strip()
        if message.get("role") == "assistant":
            reply = text or reply
        elif message.get("role") == "user":
            if str(number) in labels:
                label = labels[str(number)]
                texts = _exchange(previous[:600], reply[-600:], text[:600], home="/home/user")
                name = f"large-session/{number}"
                yield {"id": name, **texts, "label": label, "kind": kinds[label]}
            previous, reply = text, ""


def _exchange(*said, home="~"):
    """Name the three texts of a row, with `home` in place of the speaker's home folder."""
    texts = (re.sub(r"/Users/\w+", home, text) for text in said)
    return dict(zip(("previous_user", "assistant", "user"), texts, strict=True))


READERS = [turns_real, reflections, corrections_ukp, corrections_coding]
