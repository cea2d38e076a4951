"""Users and corrections that several tests share."""

from reflexio_langgraph.governance import consolidate
from reflexio_langgraph.records import Evidence, Lesson, now

AISLE = {
    "ann@example.com": ("book me a flight to Oslo", "No, I always want an aisle seat"),
    "bob": ("I need to fly to Rome on Friday", "Wrong - always put me on the aisle, my knees hurt"),
    "cyd": ("find a plane ticket to Lisbon", "That's wrong. Always book aisle seats, not window"),
}
WINDOW = ("get me a flight to Paris", "No, I always want a window seat")
FLIGHT = "book a flight to Berlin"


def say(memory, user, when, do, source="user", **options):
    return memory.teach(when, do, user_id=user, source=source, **options)


def aisle_candidate(memory):
    for user, (request, correction) in AISLE.items():
        say(memory, user, request, correction)
    [candidate] = memory.review.candidates()
    return candidate


def aisle_playbook(memory, **terms):
    text = {"when": "booking a flight", "do": "Choose an aisle seat."}
    return memory.review.approve(aisle_candidate(memory).id, by="rita", **{**text, **terms})


def learn(memory, user, when, do, *, source="user", at=None, run_id=None, **fields):
    """Consolidate as the pipeline does, with fields that `teach` does not take."""
    evidence = Evidence(source=source, quote=do, user_id=user, at=at or now(), run_id=run_id)
    lesson = Lesson(when=when, do=do, user_id=user, source=source, evidence=(evidence,), **fields)
    ctx = memory._context
    stored = ctx.ledger.transact(lambda tx: consolidate(ctx, tx, lesson))
    memory.flush()
    return stored


def advice(memory, user, status="active"):
    return sorted(lesson.do for lesson in memory.lessons(user_id=user, status=status))


def served(memory, user, request=FLIGHT, **options):
    return [lesson.do for lesson in memory.recall(request, user_id=user, **options).lessons]
