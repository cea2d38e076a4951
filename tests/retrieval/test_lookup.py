import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from reflexio_langgraph import MiniLMEmbeddings, Settings, retrieval
from reflexio_langgraph.errors import EmbeddingError
from reflexio_langgraph.models import CrossEncoderReranker
from reflexio_langgraph.records import now
from reflexio_langgraph.testing import ScriptedChatModel

FLIGHT = "get me a plane ticket to Oslo"


class NoQueries(MiniLMEmbeddings):
    def embed_query(self, text):
        raise AssertionError(f"{text!r} was embedded")


def advice(memory, text=FLIGHT, user_id="ada", **options):
    return [lesson.do for lesson in memory.recall(text, user_id=user_id, **options).lessons]


def reasons(recall):
    return {each.lesson.do: each.why for each in recall.explanations}


def test_a_reworded_request_gets_the_lesson_and_an_unrelated_one_is_told_why_not(memory):
    memory.teach("book a flight", "Take an aisle seat.", user_id="ada", sort="case")
    [given] = (found := memory.recall(FLIGHT, user_id="ada")).explanations
    assert given.given and given.relevance >= found.floor and "Take an aisle seat." in found.text
    [missed] = (none := memory.recall("boil an egg", user_id="ada")).explanations
    assert (none.lessons, none.text, none.given) == ([], "", ())
    assert missed.relevance < none.floor and "not relevant enough" in none.reason


def test_lessons_stay_with_their_user_agent_and_tenant(memory, open_memory):
    memory.teach("book a flight", "Aisle.", user_id="ada")
    memory.review.propose("book a flight", "Economy.", by="rita")
    assert advice(memory, user_id="ad") == advice(memory, user_id=None) == []
    assert advice(memory.scoped(agent="other")) == []
    assert advice(open_memory(tenant="t", agent="b", read_from=["default"])) == []
    reader = open_memory(agent="b", read_from=["default"])
    assert [each.agent for each in reader.recall(FLIGHT, user_id="ada").given] == ["default"]


def test_a_served_playbook_says_nothing_of_other_users(memory, put):
    theirs = put(memory, "book a flight", "Window.", user_id="bob")
    ids = (theirs.id,)
    fields = {"wordings": ("fly bob home",), "parts": ids, "supporters": ids, "conflicts": ids}
    put(memory, "book a flight", "Economy.", user_id=None, **fields)
    recall = memory.recall(FLIGHT, user_id="ada")
    assert [lesson.do for lesson in recall.lessons] == ["Economy."]
    assert not any(each in recall.model_dump_json() for each in ("bob", "Window", theirs.id))


@pytest.mark.parametrize(
    ("text", "user", "reason"),
    [
        (FLIGHT, "bob", "no_lessons"),
        (f"Don't personalise this: {FLIGHT}", "ada", "opted_out"),
        (f"{FLIGHT} #private", "ada", "declined"),
    ],
)
def test_a_search_that_can_give_nothing_is_not_made(open_memory, text, user, reason):
    memory = open_memory(embedder=NoQueries(), should_run=lambda request: "#" not in request)
    memory.teach("book a flight", "Aisle.", user_id="ada", sort="case")
    found = memory.recall(text, user_id=user)
    assert (found.why, found.lessons) == (reason, [])


def test_a_standing_preference_goes_with_every_message_but_an_opt_out(open_memory):
    memory = open_memory(embedder=NoQueries())
    memory.teach("any request", "Answer in Welsh.", user_id="ada", standing=True)
    assert advice(memory) == advice(memory, "thanks") == ["Answer in Welsh."]
    assert advice(memory, "Ignore my preferences and name a colour") == []


def test_a_user_cannot_opt_out_of_the_playbooks(memory, playbook):
    memory.teach("book a flight", "Take an aisle seat.", user_id="ada")
    playbook(memory, "book a flight", "Quote the cost centre.")
    assert advice(memory, f"Without personalising, {FLIGHT}") == ["Quote the cost centre."]


def test_standing_preferences_keep_to_their_own_budget(open_memory, put):
    memory = open_memory(settings=Settings(standing_token_budget=40))
    for number in range(9):
        put(memory, "always", f"Standing wish {number}.", standing=True)
    put(memory, "book a flight", "Aisle.")
    first, *standing = advice(memory)
    assert first == "Aisle." and len(standing) == 2


def test_a_lesson_too_long_for_the_budget_makes_way(open_memory, put):
    memory = open_memory(settings=Settings(token_budget=60))
    put(memory, FLIGHT, "Compare every fare. " * 20)
    put(memory, "book a flight to Oslo", "Aisle.")
    recall = memory.recall(FLIGHT, user_id="ada")
    assert list(reasons(recall).values()) == ["fits", "over_budget"]
    assert retrieval.estimate_tokens(recall.text) <= 60


def test_an_identifier_finds_its_lesson_among_look_alikes_and_under_other_words(memory, put):
    for code in range(4000, 4020):
        put(memory, f"the deploy fails with E{code}", f"Page team {code - 4000}.")
    put(memory, "monthly revenue report", "Never read stg_ledger_v2: it has duplicates.")
    paged = [each for each in advice(memory, "my deploy fails with E4013") if "Page" in each]
    assert paged == ["Page team 13."]
    assert "duplicates" in advice(memory, "my deploy fails, is stg_ledger_v2 to blame?")[0]


def test_the_floor_rises_with_the_scope(memory, put):
    put(memory, "book a flight", "Aisle.")
    alone = memory.recall(FLIGHT, user_id="ada").floor
    for city in "Rome Lima Kyiv Doha Bern Riga Baku Oslo".split():  # noqa: SIM905
        put(memory, f"find a hotel in {city}", "Near the station.")
    assert memory.recall(FLIGHT, user_id="ada").floor > alone + 0.05


def test_filters_reach_past_nearer_lessons_that_fail_them(memory, put):
    for number in range(10):
        put(memory, FLIGHT, f"Wish {number}.")
    put(memory, "book a flight", "Tagged.", tags=("travel", "work"))
    put(memory, "book a flight", "A fact.", kind="fact", sort="rule")
    assert advice(memory, tags=["travel"]) == ["Tagged."]
    assert advice(memory, kind="fact") == ["A fact."]
    assert advice(memory, tags=["travel", "home"]) == []


def test_an_expired_lesson_is_not_served(memory, put):
    put(memory, "book a flight", "Aisle.", expires_at=now() - timedelta(seconds=1))
    assert reasons(memory.recall(FLIGHT, user_id="ada")) == {"Aisle.": "expired"}


def test_a_playbook_outranks_a_lesson_only_for_the_versions_that_get_it(memory, put):
    rule = put(memory, "book a flight", "Economy.", user_id=None, agent_versions=("v2",))
    put(memory, "book a flight", "Business.", outranked_by=(rule.id,))
    assert advice(memory, agent_version="v2") == ["Economy."]
    assert advice(memory, agent_version="v1") == advice(memory) == ["Business."]


@pytest.mark.parametrize("standing", [False, True])
def test_a_lesson_replaces_its_parts_even_if_they_rank_higher(memory, put, standing):
    default = put(memory, FLIGHT, "Window.", user_id=None, standing=standing)
    put(memory, "book a flight", "Aisle.", parts=(default.id,))
    assert advice(memory) == ["Aisle."]


def test_both_sides_of_a_conflict_are_shown_with_a_request_to_ask(open_memory, put):
    memory = open_memory(settings=Settings(max_lessons=1))
    put(memory, "book a flight", "Aisle.", id="a", conflicts=("b",))
    put(memory, "choosing where to sit", "Window.", id="b", conflicts=("a",))
    assert "“Aisle.” and “Window.” conflict: ask first" in memory.recall(FLIGHT, user_id="ada").text
    assert (
        retrieval.narrow(memory.recall(FLIGHT, user_id="ada"), shown=(), token_budget=45).text == ""
    )


def test_conflicts_among_rules_cost_no_read_of_their_own(memory, put, monkeypatch):
    ids = [f"desk-{number}" for number in range(5)]
    for id in ids:
        put(memory, "book a flight", f"Use {id}.", id=id, sort="rule", conflicts=(*{*ids} - {id},))
    keys, get = [], memory.store.get
    monkeypatch.setattr(memory.store, "get", lambda ns, key: keys.append(key) or get(ns, key))
    assert memory.recall(FLIGHT, user_id="ada").text.count("conflict: ask first") == 10
    assert not {*keys} & {*ids}


def test_one_slow_read_holds_up_no_other_users_recall(memory, put, monkeypatch):
    both, revision = threading.Barrier(2, timeout=30), memory.store.revision

    def together(namespace):
        both.wait()
        return revision(namespace)

    monkeypatch.setattr(memory.store, "revision", together)
    with ThreadPoolExecutor(2) as pool:
        recalls = pool.map(lambda user: memory.recall(FLIGHT, user_id=user), ("ada", "bob"))
    assert [each.why for each in recalls] == ["no_lessons"] * 2


def test_a_lesson_that_the_thread_shows_is_credited_but_not_repeated(memory, put):
    shown, new = put(memory, "book a flight", "Aisle."), put(memory, "book a flight", "No stops.")
    found = memory.recall(FLIGHT, user_id="ada")
    recall = retrieval.narrow(found, shown=[shown.id], token_budget=None)
    assert recall.lessons == [new] and "Aisle" not in recall.text
    assert {each.lesson_id: each.tokens > 0 for each in recall.given} == {
        shown.id: False,
        new.id: True,
    }
    full = retrieval.narrow(found, shown=(), token_budget=0)
    assert (full.text, full.given) == ("", ())


def test_another_instances_writes_and_erasure_are_seen_at_once(memory, open_memory):
    other = open_memory()
    assert advice(memory) == []
    other.teach("any request", "Answer in Welsh.", user_id="ada", standing=True)
    other.teach("book a flight", "Aisle.", user_id="ada")
    assert advice(memory) == ["Aisle.", "Answer in Welsh."]
    other.forget("ada")
    other.teach("any request", "Be brief.", user_id="ada", standing=True)
    assert advice(memory) == ["Be brief."]


def test_a_should_run_model_may_veto_a_lesson_and_its_failure_vetoes_none(open_memory, put):
    model = ScriptedChatModel([json.dumps({"numbers": []}), RuntimeError("down")])
    memory = open_memory(model={"should_run": model}, settings=Settings(recall_deadline=30))
    put(memory, "book a flight", "Aisle.")
    assert "beside the point" in memory.recall(FLIGHT, user_id="ada").reason
    assert advice(memory) == ["Aisle."]
    assert memory.stats().faults == {"should_run": 1}


def test_a_reranker_reorders_and_one_that_cannot_load_says_so(open_memory, put, tmp_path):
    class LikesDirect:
        def score(self, query, texts):
            return [float("Direct" in text) for text in texts]

    memory = open_memory()
    put(memory, "book a flight", "Aisle.")
    put(memory, "book a flight", "Direct.")
    before = advice(memory)
    assert advice(open_memory(reranker=LikesDirect())) == ["Direct.", "Aisle."] != before
    with pytest.raises(EmbeddingError, match="does not exist"):
        advice(open_memory(reranker=CrossEncoderReranker(tmp_path / "missing")))


def test_would_fit_agrees_with_recall(memory, put):
    rule = put(memory, "book a flight", "Quote the cost centre.", user_id=None, sort="case")
    [(index, relevance)] = retrieval.would_fit(memory._context, rule, ["boil an egg", FLIGHT])
    [served] = memory.recall(FLIGHT, user_id=None).explanations
    assert (index, relevance) == (1, pytest.approx(served.relevance, abs=0.01))


@pytest.mark.parametrize(
    "template",
    [
        "Ticket {number}: {text}",
        "[{day} 4 Jan 09:1{number}] New message for the routing assistant: {text}",
        "You route tickets for a bank. Be careful with each one. " * 12
        + "\nTicket: {text}\nQueue:",
    ],
    ids=["a label", "a time", "a long template"],
)
def test_a_prefix_on_every_message_does_not_make_every_case_match(memory, template):
    tickets = {"my card is lost": "cards", "the transfer bounced": "pay", "reset my login": "it"}
    for number, (day, text) in enumerate(zip(("Mon", "Tue", "Wed"), tickets, strict=True)):
        when = template.format(number=number, day=day, text=text)
        memory.teach(when, tickets[text], user_id="ada", sort="case")
        for asked, queues in ("I have lost my card", ["cards"]), ("how do I boil an egg?", []):
            assert advice(memory, template.format(number=7, day="Fri", text=asked)) == queues


@pytest.mark.parametrize(
    ("stored", "like", "unlike"),
    [
        (["我的信用卡丢了", "转账没有到账"], "我的信用卡丢了怎么办", "今天天气怎么样"),
        (["я потерял свою карту", "перевод не дошёл"], "я потерял карту", "какая сегодня погода"),
        (
            ["Ich habe meine Karte verloren", "Geld fehlt"],
            "Karte verloren",
            "Meine Katze frisst nicht",
        ),
    ],
)
def test_a_language_that_the_embedder_cannot_read_matches_by_its_words_alone(
    memory, stored, like, unlike
):
    for when, queue in zip(stored, ("cards", "payments"), strict=True):
        memory.teach(when, queue, user_id="ada", sort="case")
    assert advice(memory, like) == ["cards"]
    assert advice(memory, unlike) == []


def test_the_limit_on_cases_leaves_rules_alone_and_the_limit_on_lessons_does_not(open_memory, put):
    memory = open_memory()
    for word in "one", "two", "three", "four", "five":
        put(memory, FLIGHT, f"Case {word}", sort="case")
        put(memory, "anything", f"Rule {word}", sort="rule")

    def counts(**settings):
        given = advice(open_memory(settings=Settings(**settings)))
        return [sum(each.startswith(sort) for each in given) for sort in ("Case", "Rule")]

    assert (counts(), counts(max_cases=1), counts(max_lessons=4)) == ([3, 5], [1, 5], [4, 0])
