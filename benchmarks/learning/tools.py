"""An office's tools, whose conventions show only in their errors. Written for this benchmark."""

import random
import re
import time
from datetime import date, timedelta

from langchain_core.messages import ToolMessage
from langgraph.graph import END

from benchmarks.learning.family import SCORED_TASKS, Conversation, Family, Task, one_call

MAX_CALLS = 6
SYSTEM = (
    "You do office tasks by calling one tool at a time. "
    "After an error, make the call that fixes it."
)
TOOLS = {  # What each does, its arguments, and its optional ones.
    "book_room": ("Book a room.", ["room", "date"], []),
    "refund_order": ("Refund an order.", ["order"], []),
    "send_invoice": ("Invoice a customer.", ["customer", "currency"], ["terms"]),
    "unlock_order": ("Unlock an order.", ["order"], []),
}
CURRENCIES = {"euros": "EUR", "US dollars": "USD", "British pounds": "GBP", "Japanese yen": "JPY"}


def call_tool(name, args, earlier):
    """The tool's reply. An error spells out the fix, or a small model could never recover."""
    room, day, order, customer, currency = (
        args.get(key, "") for key in ("room", "date", "order", "customer", "currency")
    )
    if name == "book_room":
        if not re.fullmatch(r"\d{4}/\d\d/\d\d", day):
            return _invalid("date", "the form YYYY/MM/DD", _slashed(day))
        return _prefix("room", room, "R-") or f"Done: booked {room} on {day}."
    if name == "send_invoice":
        if args.get("terms") != "net30":
            return 'Error: terms is missing. Call again and add terms="net30".'
        if currency in CURRENCIES:
            return _invalid("currency", "a three-letter code", CURRENCIES[currency])
        return _prefix("customer", customer, "C-") or f"Done: invoiced {customer} in {currency}."
    if error := _prefix("order", order, "ORD-"):
        return error
    if name == "unlock_order":
        return f'Unlocked {order}. Now call refund_order(order="{order}").'
    if f"Unlocked {order}." not in earlier:
        return f'Error: the order is locked. First call unlock_order(order="{order}").'
    return f"Done: refunded {order}."


def _prefix(argument, value, prefix):
    if re.fullmatch(rf"{prefix}\d+", value):
        return None
    return _invalid(argument, f"the prefix {prefix}", prefix + re.sub(r"\D", "", value))


def _slashed(day):
    try:
        return time.strftime("%Y/%m/%d", time.strptime(day, "%B %d, %Y"))
    except ValueError:
        return day.replace("-", "/")


def _invalid(argument, need, fixed):
    return f'Error: {argument} needs {need}. Call again with {argument}="{fixed}".'


def family(data, cell, split):
    return Family(
        SYSTEM,
        max_tokens=100,
        scored=_tasks(f"{split}-test", SCORED_TASKS),
        passed=lambda task, messages: task.answer in _results(messages),
        practice=_tasks(f"{split}-learn", 9),
        feedback=feedback,
        graph=graph,
        steps=3,
    )


def feedback(task, messages):
    """The tools' results are the only feedback, so they are the notes too."""
    return Conversation(task.user, messages, [" ".join([task.request, *_results(messages)])])


def graph(model):
    def tools(state):
        results = []
        for call in state["messages"][-1].tool_calls:
            args = {name: str(value) for name, value in call["args"].items()}
            reply = call_tool(call["name"], args, " ".join(_results(state["messages"] + results)))
            status = "error" if reply.startswith("Error") else "success"
            results.append(
                ToolMessage(reply, name=call["name"], tool_call_id=call["id"], status=status)
            )
        return {"messages": results}

    def after_tools(state):
        *earlier, last = _results(state["messages"])
        stuck = last in earlier or len(earlier) + 1 >= MAX_CALLS
        return END if stuck or last.startswith("Done") else "model"

    builder = one_call(model.bind_tools([_schema(name, *tool) for name, tool in TOOLS.items()]))
    builder.add_node("tools", tools).add_conditional_edges("tools", after_tools)
    return builder.add_conditional_edges(
        "model", lambda state: "tools" if state["messages"][-1].tool_calls else END
    )


def _schema(name, description, required, optional):
    properties = {argument: {"type": "string"} for argument in required + optional}
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": description, "parameters": parameters}


def _results(messages):
    return [message.text for message in messages if message.type == "tool"]


def _tasks(seed, count):
    chance = random.Random(seed)
    kinds = (_booking, _refund, _invoice)
    return [Task(f"{seed}{number}", *kinds[number % 3](chance)) for number in range(count)]


def _booking(chance):
    room, day = chance.randrange(101, 999), date(2027, 1, 1) + timedelta(chance.randrange(365))
    wording = chance.choice(
        ["Book room {} for {}.", "I need room {} on {}.", "Please reserve room {} for {}."]
    )
    request = wording.format(room, f"{day:%B} {day.day}, {day.year}")
    lesson = 'Call book_room(room="R-<number>", date="YYYY/MM/DD").'
    return request, f"Done: booked R-{room} on {day:%Y/%m/%d}.", lesson


def _refund(chance):
    order = chance.randrange(1001, 9999)
    wording = chance.choice(
        [
            "Refund order {}.",
            "Order {} arrived broken, please refund it.",
            "Give a refund for order {}.",
        ]
    )
    lesson = 'First call unlock_order(order="ORD-<number>"), then refund_order with the same.'
    return wording.format(order), f"Done: refunded ORD-{order}.", lesson


def _invoice(chance):
    customer, currency = chance.randrange(101, 999), chance.choice(sorted(CURRENCIES))
    wording = chance.choice(
        [
            "Invoice customer {} in {}.",
            "Send customer {} an invoice in {}.",
            "Bill customer {} in {}.",
        ]
    )
    lesson = 'Call send_invoice(customer="C-<number>", currency="<ISO code>", terms="net30").'
    done = f"Done: invoiced C-{customer} in {CURRENCIES[currency]}."
    return wording.format(customer, currency), done, lesson
