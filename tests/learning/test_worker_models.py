"""Whose model a job goes to, how many go at once, and what an outage costs."""

import json
import threading
import time

import httpx
import pytest

from reflexio_langgraph import Settings
from reflexio_langgraph.admin import Admin
from reflexio_langgraph.errors import OutageError
from reflexio_langgraph.learning import pipeline
from reflexio_langgraph.ledger.leases import seconds_left
from reflexio_langgraph.testing import HashEmbeddings, ScriptedChatModel
from tests.conversations import CORRECTED, reading

NO_JUDGE = Settings(judge_rate=0)


def reader():
    return ScriptedChatModel(lambda messages: reading())


@pytest.fixture
def learning(monkeypatch):
    """Has `before(ctx, requests)` called ahead of each reading, with its runs' requests."""

    def watch(before):
        def learn(ctx, *batch):
            before(ctx, [ctx.ledger.run(job.subject).request for job in batch])
            for job in batch:
                ctx.ledger.transact(lambda tx, job=job: tx.finish(job))

        monkeypatch.setattr(pipeline, "learn", learn)

    return watch


def publish(memory, text, user="u", thread=None):
    memory.publish([("user", text), ("assistant", "Done.")], user_id=user, thread_id=thread)


@pytest.mark.parametrize("other", [{"tenant": "clinic"}, {"agent": "support"}])
def test_a_worker_never_shows_its_model_or_extractor_anothers_text(open_memory, other):
    model, extracted = reader(), []
    keyless = open_memory(**other, worker="off")
    keyless.publish(CORRECTED, user_id="ann")
    own_model = reader()
    bank = open_memory(tenant="bank", model=own_model, worker="off")
    bank.publish(CORRECTED, user_id="bob")

    assert not open_memory(model=model, extractor=lambda run: extracted.append(run) or []).flush()
    assert (model.requests, extracted, len(keyless.lessons(user_id="ann"))) == ([], [], 1)
    assert bank.stats().queue.needs == {"model": 1}
    assert open_memory(tenant="bank", model=own_model).flush()
    assert own_model.requests


def test_a_model_serves_its_views_and_the_agent_that_it_was_named_for(open_memory):
    open_memory(model=reader(), worker="off").scoped(tenant="acme").publish(CORRECTED, user_id="u")
    open_memory(worker="off").publish(CORRECTED, user_id="u")

    model = reader()
    assert open_memory(model=model, settings=NO_JUDGE).flush()
    assert len(model.requests) == 2


def test_one_worker_serves_all_the_agents_that_named_its_model(open_memory, learning):
    served = []
    learning(lambda ctx, requests: served.append((ctx.ledger.agent, ctx.models.has("generation"))))
    for agent, model in {"a": "ollama:same", "b": "ollama:other", "c": None}.items():
        publish(open_memory(agent=agent, model=model, worker="off"), "Hello")

    open_memory(model="ollama:same").flush()
    assert served == [("a", True), ("c", False)]


def test_users_are_learned_from_at_once_and_each_in_order(open_memory, learning):
    together, seen = threading.Barrier(4, timeout=60), []
    learning(lambda ctx, requests: (together.wait(), seen.extend(requests)))
    serving = open_memory(worker="off")
    for number in range(3):
        for user in "abcd":
            publish(serving, f"{user}{number}", user)

    workers = [
        open_memory(worker="thread", model=reader(), settings=Settings(concurrency=2))
        for _ in range(2)
    ]
    assert workers[0].flush(60)
    assert sorted(seen, key=lambda text: text[0]) == [f"{u}{n}" for u in "abcd" for n in range(3)]
    assert workers[0].stats().faults == {}


def test_a_threads_waiting_turns_are_read_together(open_memory, learning):
    batches = []
    learning(lambda ctx, requests: batches.append(requests))
    serving = open_memory(worker="off")
    for text, thread in [("one", "t"), ("two", "t"), ("three", "t"), ("other", "s"), ("four", "t")]:
        publish(serving, text, thread=thread)

    assert open_memory().flush()
    assert batches == [["one", "two", "three"], ["other"], ["four"]]


def test_threads_that_nominate_at_once_pay_for_each_wording_once(open_memory):
    serving, worded = open_memory(worker="off"), []
    for when, do in {"Booking": "Book refundable fares.", "Coding": "Run the linter."}.items():
        for user in "abcd":
            serving.teach(when, do, user_id=f"{when}-{user}")

    def reply(messages):
        if '"related"' in messages[0].text:
            return '{"related": []}'
        worded.append(time.sleep(0.1))
        return json.dumps({"when": "Working", "do": f"Rule {len(worded)}."})

    assert open_memory(worker="thread", model=ScriptedChatModel(reply)).flush(60)
    assert len(worded) == len(serving.review.candidates()) == 2


def test_one_bad_turn_parks_alone_and_the_rest_keep_their_order(open_memory, learning):
    learned = []

    def read(ctx, requests):
        if "bad" in requests:
            raise ValueError("unreadable")
        learned.extend(requests)

    learning(read)
    serving = open_memory(worker="off")
    for text in ("one", "bad", "three"):
        publish(serving, text, thread="t")

    assert not open_memory(settings=Settings(retry_delay=0, max_attempts=1)).flush()
    assert (learned, serving.stats().queue.parked) == (["one", "three"], 1)


def test_an_outage_costs_no_attempt_and_learning_resumes(open_memory, learning):
    faults, learned = [OutageError("429")] * 3, []

    def read(ctx, requests):
        if faults:
            raise faults.pop()
        learned.extend(requests)

    learning(read)
    settings = Settings(retry_delay=0, max_attempts=1)
    memory = open_memory(worker="thread", model=reader(), settings=settings)
    for text in ("one", "two"):
        publish(memory, text)
    assert memory.flush(60)
    assert (learned, memory.stats().faults) == (["one", "two"], {"learning": 3})


def test_retry_after_holds_back_every_job_that_needs_the_model(open_memory, learning):
    calls = []

    def read(ctx, requests):
        calls.append(requests)
        raise OutageError("429", retry_after=900)

    learning(read)
    memory = open_memory(model=reader())
    for user in "abc":
        publish(memory, user, user)

    assert (memory.flush(), calls) == (False, [["a"]])
    first = next(Admin(memory).jobs())
    assert (first.attempts, 800 < seconds_left(first) <= 900) == (0, True)


@pytest.mark.parametrize(("status", "attempts"), [(429, 0), (401, 1)])
def test_an_outage_of_the_applications_embedder_costs_no_attempt(open_memory, status, attempts):
    class Refusing(HashEmbeddings):
        def embed_documents(self, texts):
            request = httpx.Request("POST", "http://127.0.0.1/v1/embeddings")
            httpx.Response(status, request=request).raise_for_status()

    memory = open_memory(embedder=Refusing())
    memory.publish(CORRECTED, user_id="ann")
    assert next(Admin(memory).jobs()).attempts == attempts


def test_an_inline_turn_reads_no_more_behind_a_backlog(open_memory, monkeypatch):
    memory, waiting = open_memory(), open_memory(agent="other", model=reader(), worker="off")
    rows, read = [], memory.store._backend.read
    monkeypatch.setattr(
        memory.store._backend, "read", lambda *args: (rows.extend(found := read(*args)), found)[1]
    )

    def cost(text):
        rows.clear()
        publish(memory, text, text)
        return len(rows)

    cost("first")
    alone = cost("second")
    for number in range(100):
        publish(waiting, "Hello", f"u{number}")
    assert cost("third") <= alone + 20  # A look at the leftovers may fall due.
