"""Rules pass one gate together; cases must each fit."""

from reflexio_langgraph import Settings
from reflexio_langgraph.retrieval import holdings

RULES = ["Start argument names with e_.", "Never use recursion.", "Add type hints."]
TASK = "Write a function for the dot product"


def teach_rules(memory):
    for when, do in zip(
        ["Write a function that sorts", "Fix my parser", "Tidy this"], RULES, strict=True
    ):
        memory.teach(when, do, user_id="ada", source="user")


def given(memory, request):
    return [each.do for each in memory.recall(request, user_id="ada").lessons]


def test_one_rule_that_fits_brings_the_others_and_each_says_why(memory):
    teach_rules(memory)
    recall = memory.recall(TASK, user_id="ada")
    assert sorted(each.do for each in recall.lessons) == sorted(RULES)
    assert {each.reason for each in recall.explanations} == {
        "it fits the request",
        "a rule, given because another lesson fits the request",
    }
    assert given(memory, "Is it going to rain in Oslo?") == []


def test_a_limit_that_the_application_sets_binds_rules_too(open_memory):
    memory = open_memory(settings=Settings(max_lessons=2))
    teach_rules(memory)
    assert len(given(memory, TASK)) == 2


def test_lessons_that_fill_one_template_are_cases(memory):
    tickets = {
        "my card is lost": "cards",
        "the transfer bounced": "payments",
        "reset my login": "access",
    }
    for ticket, queue in tickets.items():
        memory.teach(ticket, f"That belongs in the {queue} queue.", user_id="ada", source="user")
    assert given(memory, "I have lost my card") == ["That belongs in the cards queue."]


def test_a_large_shelf_drops_a_rule_at_once_and_sorts_a_new_one_later(memory, monkeypatch):
    monkeypatch.setattr(holdings, "_ALWAYS_SORTED", 0)
    monkeypatch.setattr(holdings, "_SORTED", 3)
    monkeypatch.setattr(holdings, "_SORT_SECONDS", 3600)
    for city in "Oslo", "Rome":
        memory.teach(f"Weather in {city}", f"Ask the {city} desk.", user_id="ada", source="user")
    teach_rules(memory)
    first = memory.recall(TASK, user_id="ada").lessons
    assert sorted(each.do for each in first) == sorted(RULES)

    memory.review.retire(next(each.id for each in first if each.do == RULES[1]), by="rita")
    memory.teach("Speed it up", "Keep lines short.", user_id="ada", source="user")
    assert {RULES[1], "Keep lines short."}.isdisjoint(given(memory, TASK))
    monkeypatch.setattr(holdings, "_SORT_SECONDS", 0)
    assert "Keep lines short." in given(memory, TASK)


def test_a_plain_match_leaves_out_rules_on_other_subjects(memory):
    facts = ["I avoid chain hotels.", "I travel with a dog.", "I find algebra proofs tedious."]
    for fact in facts:
        memory.teach(fact, fact, user_id="ada", kind="fact", source="user")

    assert given(memory, "Which hotels would you suggest in Lyon?") == facts[:2]
    assert sorted(given(memory, "What do you remember about me?")) == sorted(facts)
