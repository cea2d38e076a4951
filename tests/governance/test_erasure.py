import threading

import pytest

from reflexio_langgraph import Reflexio
from reflexio_langgraph.governance.erasure import ORPHANED
from reflexio_langgraph.governance.support import BELOW_QUORUM
from reflexio_langgraph.records import Draft
from tests.governance.scenes import AISLE, WINDOW, aisle_playbook, learn, say, served

ZED = "zedekiah@example.org"
TRACES = ("zedekiah", "quokka", "wombat")
TURNS = [
    ("user", "book a flight quokka"),
    ("assistant", "Booked, in seat 14A."),
    ("user", "No, I always want an aisle seat, my wombat hates windows"),
]


def traces(memory):
    items = memory.store.scan(("reflexio",), limit=10_000)
    stored = str([(item.namespace, item.key, item.value) for item in items]).lower()
    return [trace for trace in TRACES if trace in stored]


def leave_traces(memory):
    """Zed lends a candidate its words, dissents, conflicts, reviews and has a job waiting."""
    say(memory, ZED, "quoting a quokka refund", "Mention the wombat limit.", "expert")
    memory.publish(TURNS, user_id=ZED, thread_id="t1")
    for user in ("bob", "cyd"):
        say(memory, user, *AISLE[user])
    say(memory, ZED, "the quokka build fails", "retry wombat", "check")
    say(memory, ZED, "the quokka build fails", "never retry wombat", "check")
    for step in ("Feed the wombat.", "Restart it.", "Wait."):
        learn(memory, ZED, "a quokka job hangs", step, cause="the wombat is hungry", source="check")
    regretted = say(memory, ZED, "washing a quokka", "Use wombat soap.")
    memory.review.delete(regretted.id, by=ZED, reason=f"{ZED} asked")
    memory.review.propose("parking", "Reverse in.", by=ZED)
    say(memory.scoped(agent="other"), ZED, "quokka", "wombat")
    assert len(memory.review.candidates()) == 4
    assert traces(memory) == list(TRACES)


def test_nothing_of_a_user_is_left_in_any_agent(open_memory):
    memory = open_memory()
    leave_traces(memory)
    open_memory(worker="off").publish(TURNS[:2], user_id=ZED)
    assert memory.forget(ZED) == 10
    assert traces(memory) == []
    assert [each.do for each in memory.review.candidates()] == ["Reverse in."]
    assert (memory.review.conflicts(), memory.store.check(), memory.forget(ZED)) == ([], [], 0)
    assert memory.lessons(user_id="bob")


def test_nothing_of_a_user_is_left_in_the_sqlite_files(tmp_path, embedder):
    with Reflexio(tmp_path / "memory.db", embedder=embedder, worker="inline") as memory:
        leave_traces(memory)
        memory.forget(ZED)
        on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir()).lower()
    assert b"knees" in on_disk
    assert [trace for trace in TRACES if trace.encode() in on_disk] == []


def test_another_tenants_user_of_the_same_name_is_untouched(memory):
    other = memory.scoped(tenant="acme")
    say(other, ZED, *WINDOW)
    memory.forget(ZED)
    assert len(other.lessons(user_id=ZED)) == 1


def test_a_worker_that_is_busy_with_the_user_commits_nothing(open_memory):
    started, erased = threading.Event(), threading.Event()

    def extractor(run):
        started.set()
        erased.wait(30)
        return [Draft(when="quokka", do="wombat", quote="aisle seat")]

    memory = open_memory(worker="thread", extractor=extractor)
    memory.publish(TURNS, user_id=ZED)
    assert started.wait(30)
    memory.forget(ZED)
    erased.set()
    memory.flush()
    memory.close()
    assert traces(open_memory()) == []


def test_a_candidate_that_keeps_its_quorum_is_reworded_by_the_others(memory):
    say(memory, ZED, "book a flight quokka", "aisle seat wombat", "expert")
    for user, said in AISLE.items():
        say(memory, user, *said)
    [before] = memory.review.candidates()
    assert "wombat" in before.do
    memory.forget(ZED)
    [after] = memory.review.candidates()
    assert (after.id, "aisle" in after.do, traces(memory)) == (before.id, True, [])


def test_a_playbook_that_falls_below_quorum_is_flagged(memory):
    playbook = aisle_playbook(memory)
    memory.forget("ann@example.com")
    [flagged] = memory.review.flagged()
    assert (flagged.flags, served(memory, "dee")) == ((BELOW_QUORUM,), [playbook.do])
    assert "Oslo" not in str(list(memory.export()))


@pytest.mark.parametrize("decision", ["edit", "retire", "rollback"])
def test_approved_words_stay_flagged_until_a_person_lets_them_go(memory, decision):
    say(memory, ZED, "booking a flight", "aisle seat wombat", "expert")
    playbook = memory.review.approve(memory.review.candidates()[0].id, by="rita")
    memory.forget(ZED)
    assert ORPHANED in memory.review.get(playbook.id).flags
    assert traces(memory) == ["wombat"]
    text = {"when": "buying flights", "do": "Take the aisle."} if decision == "edit" else {}
    getattr(memory.review, decision)(playbook.id, by="rita", **text)
    assert traces(memory) == []


@pytest.mark.parametrize("way", ["revision", "conflict"])
def test_approved_words_go_when_another_playbook_takes_their_place(memory, way):
    say(memory, ZED, "booking a flight", "Always book a wombat seat.", "expert")
    review = memory.review
    old = review.approve(review.candidates()[0].id, by="rita")
    memory.forget(ZED)
    if way == "revision":
        new = review.propose("buying flights", "Take the aisle.", by="rita", revises=old.id)
        review.approve(new.id, by="rita")
    else:
        new = review.propose("booking a flight", "Never book a wombat seat.", by="rita")
        review.approve(new.id, by="rita")
        review.resolve(review.conflicts()[0].id, by="rita", keep=new.id)
    assert [each.id for each in memory.playbooks()] == [new.id]
    assert "Always book" not in str(list(memory.export()))
