"""MemoryCode (Rakotonirina et al. 2025): a mentor's coding rules, of which some later change.

The mentor is the user and the mentee is the agent. The checks are the data set's own, but a task
passes only if its code meets all that apply, where the authors give partial credit.
"""

import ast
import random
import re

from langchain_core.messages import AIMessage, HumanMessage

from benchmarks.learning.family import SCORED_TASKS, Conversation, Family, Task, rows

SYSTEM = (
    "You write Python for your mentor, following their latest coding guidelines. "
    "Reply with one short block of code, and no usage example or explanation."
)


def family(data, cell, split):
    dialogues = [
        dialogue
        for dialogue in rows(data / "conventions.jsonl")
        if len(dialogue["sessions"]) > 1 and (dialogue["id"] % 4 == 0) == (split == "scored")
    ]
    random.Random(0).shuffle(dialogues)
    return Family(
        SYSTEM,
        max_tokens=500,
        scored=[task for dialogue in dialogues for task in _tasks(dialogue)][:SCORED_TASKS],
        passed=lambda task, messages: follows(messages[-1].text, task.answer),
        history=[_thread(each, part["text"]) for each in dialogues for part in each["sessions"]],
    )


def _user(dialogue):
    return f"mentor{dialogue['id']:03}"


def _tasks(dialogue):
    last = dialogue["sessions"][-1]
    rules = {}  # By the check that each brings, so that a change replaces the rule before it.
    for part in dialogue["sessions"]:
        said = zip(part["type"], part["topic"], strict=True)
        stated = [topic for kind, topic in said if kind.startswith("instruction")]
        rules |= {
            str(check): rule for check, rule in zip(part["session_regex"], stated, strict=True)
        }
    lesson = "; ".join(rules[str(check)] for check in last["history_regex"]) + "."
    for number, query in enumerate(last["history_eval_query"]):
        name = f"{dialogue['id']}/{number}"
        yield Task(name, f"Write a {query}.", last["history_regex"], lesson, _user(dialogue))


def _thread(dialogue, text):
    mentor, mentee = dialogue["mentor"], dialogue["mentee"]
    _, *parts = re.split(rf"^\W*({mentor}|{mentee})\W*?:\**", text, flags=re.MULTILINE)
    messages = [
        (HumanMessage if speaker == mentor else AIMessage)(said.strip().strip('"'))
        for speaker, said in zip(parts[::2], parts[1::2], strict=True)
    ]
    return Conversation(_user(dialogue), messages, [m.text for m in messages if m.type == "human"])


def follows(reply, checks):
    """Whether the reply's code meets every check that applies to it, and at least one does."""
    fenced = re.search(r"```\w*\n(.*?)```", reply, re.DOTALL)
    code = fenced[1] if fenced else reply
    try:
        found = list(_features(ast.parse(code)))
    except SyntaxError:
        return False
    imports = [value for kind, value in found if kind == "imported"]
    found += [("import", imports), ("comment", "#" in code)]
    met = [_meets(value, want) for kind, want in checks for has, value in found if has == kind]
    return bool(met) and all(met)


def _meets(value, want):
    match want:
        case str():
            return bool(re.match(want, value))
        case [name, present]:
            return (name in value) == present
    return bool(value) == want


def _features(node, in_class=False):
    """`(kind, value)` for each thing in the code that a check can name."""
    match node:
        case ast.ClassDef():
            yield from [("class", node.name), ("class decorator", _decorators(node))]
        case ast.FunctionDef() if not (in_class and node.name.startswith("__")):
            yield from _function(node, "method" if in_class else "function")
        case ast.Name(ctx=ast.Store()):
            yield "variable", node.id
        case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
            yield "attribute", node.attr
        case ast.Import():
            yield from (("imported", alias.name) for alias in node.names)
    for child in ast.iter_child_nodes(node):
        if child is not getattr(node, "target", None) or isinstance(node, ast.AnnAssign):
            yield from _features(child, in_class or isinstance(node, ast.ClassDef))


def _function(node, kind):
    arguments = node.args.args
    yield kind, node.name
    yield from ((f"{kind} argument", argument.arg) for argument in arguments)
    yield f"{kind} docstring", ast.get_docstring(node)
    yield f"{kind} decorator", _decorators(node)
    yield f"{kind} annotation", node.returns or any(each.annotation for each in arguments)
    yield f"{kind} try", any(isinstance(line, ast.Try) for line in node.body)
    yield f"{kind} assert", any(isinstance(line, ast.Assert) for line in node.body)


def _decorators(node):
    return [ast.unparse(each).partition("(")[0].split(".")[-1] for each in node.decorator_list]
