import sqlite3
from contextlib import closing

import pytest

from reflexio_langgraph import importers
from tests.importers.samples import problems, turns

TABLES = """
CREATE TABLE profiles (profile_id, user_id, content, expiration_timestamp, status);
INSERT INTO profiles VALUES
    ('p1', 'ada', 'Lives in Oban.', 4102444800, NULL),
    ('p2', 'ada', 'Is away this week.', 1000000000, NULL),
    ('p3', 'ada', 'Lives in Leeds.', 4102444800, 'archived'),
    ('p4', 'ada', '  ', 4102444800, NULL);
CREATE TABLE user_playbooks (user_playbook_id, user_id, "trigger", content, rationale, status);
INSERT INTO user_playbooks VALUES
    (1, 'ada', 'Booking a cabin', 'Ask for the deck first.', 'She gets seasick.', NULL),
    (2, NULL, 'Ordering dinner', 'Leave out the nuts.', NULL, NULL);
CREATE TABLE agent_playbooks (agent_playbook_id, "trigger", content, playbook_status, status);
INSERT INTO agent_playbooks VALUES
    (1, 'Refunding a ticket', 'Quote the booking number.', 'approved', NULL),
    (2, 'Reserving a berth', 'Ask which deck.', 'pending', NULL),
    (3, 'Bad weather', 'Promise that it will clear.', 'rejected', NULL),
    (4, 'Lost luggage', 'Blame the port.', 'approved', 'archived');
CREATE TABLE agent_playbook_source_user_playbooks (agent_playbook_id, user_playbook_id);
INSERT INTO agent_playbook_source_user_playbooks VALUES (2, 1), (2, 2), (2, 99);
"""


@pytest.fixture
def source(tmp_path):
    with closing(sqlite3.connect(tmp_path / "reflexio.db")) as db:
        db.executescript(TABLES)
    return tmp_path / "reflexio.db"


def advice(lessons):
    return sorted(lesson.do for lesson in lessons)


def test_live_rows_become_lessons_and_only_approved_ones_are_shared(source, memory):
    before = source.read_bytes()
    summary = importers.publish(memory, importers.read(source))
    assert summary == importers.Summary(new=5, without_user=1)
    assert advice(memory.lessons(user_id="ada")) == ["Ask for the deck first.", "Lives in Oban."]
    assert [(fact.do, fact.expires_at) for fact in memory.profile("ada")] == [
        ("Lives in Oban.", None)
    ]
    assert advice(memory.playbooks()) == ["Quote the booking number."]
    [candidate] = memory.review.candidates()
    assert advice(memory.review.dossier(candidate.id).supporters) == ["Ask for the deck first."]
    for request in ("Reserving a berth", "Ordering dinner", "Bad weather", "Booking a cabin"):
        served = advice(memory.recall(request, user_id="bo").lessons)
        assert served in ([], ["Quote the booking number."])
    assert source.read_bytes() == before


def test_a_row_with_no_user_goes_to_the_one_that_is_named(source, memory):
    importers.publish(memory, importers.read(source, user_id="cy"))
    assert advice(memory.lessons(user_id="cy")) == ["Leave out the nuts."]
    assert advice(memory.playbooks()) == ["Quote the booking number."]


def test_importing_again_neither_adds_nor_undoes_anything(source, memory):
    importers.publish(memory, importers.read(source))
    memory.review.delete(memory.playbooks()[0].id, by="ops")
    assert importers.publish(memory, importers.read(source)).new == 0
    assert memory.playbooks() == []


def test_another_kind_of_database_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    assert "neither a LangGraph checkpointer" in problems(importers.read(tmp_path / "shop.db"))[0]


def test_a_playbook_keeps_its_agent_version_unless_that_is_reflexios_default(source):
    with closing(sqlite3.connect(source)) as db:
        db.executescript("""
            ALTER TABLE agent_playbooks ADD agent_version DEFAULT 'agent-v0';
            UPDATE agent_playbooks SET agent_version = 'v2' WHERE agent_playbook_id = 1;
        """)
    shared = [each.lesson for each in importers.read(source) if each.shared]
    assert [lesson.agent_versions for lesson in shared] == [("v2",), (), ()]


def test_the_interactions_of_a_session_are_one_conversation(source):
    with closing(sqlite3.connect(source)) as db:
        db.executescript("""
            CREATE TABLE requests (request_id, user_id, agent_version, session_id);
            INSERT INTO requests VALUES ('r1', 'ada', 'v2', 's'), ('r2', 'ada', 'v2', 's');
            CREATE TABLE interactions (interaction_id, user_id, request_id, role, content,
                tools_used, expert_content DEFAULT '', created_at DEFAULT '2026-03-02T10:00:00');
            INSERT INTO interactions
                (interaction_id, user_id, request_id, role, content, tools_used)
            VALUES (1, 'ada', 'r1', 'User', 'Book a cabin', NULL),
                (2, 'bo', 'r9', 'User', 'Hello', '[]'),
                (3, 'ada', 'r1', 'Agent', 'Done', '[{"tool_name": "book", "tool_data": {"n": 1}}]'),
                (4, 'ada', 'r2', 'User', 'Thanks', NULL);
        """)
    ada, bo = (each for each in importers.read(source) if isinstance(each, importers.Conversation))
    assert (ada.user_id, ada.thread_id, ada.agent_version, ada.at.day) == ("ada", "s", "v2", 2)
    assert turns(ada) == [
        ("user", "Book a cabin"),
        ("assistant", "Done", ("book", {"n": 1})),
        ("user", "Thanks"),
    ]
    assert (bo.user_id, turns(bo)) == ("bo", [("user", "Hello")])
