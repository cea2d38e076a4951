import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflexio_langgraph import Reflexio
from reflexio_langgraph.governance.comparison import Comparer, Relation
from reflexio_langgraph.records import Lesson
from reflexio_langgraph.testing import HashEmbeddings, ScriptedChatModel


@pytest.fixture(scope="module", params=["minilm", "hash"])
def judge(request, embedder):
    chosen = embedder if request.param == "minilm" else HashEmbeddings()
    with Reflexio(":memory:", embedder=chosen, worker="off") as memory:
        yield Comparer(memory._context)


def lesson(do, when="shipping an order"):
    return Lesson(when=when, do=do, user_id="u")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("wrap it in paper", "Please always wrap it in paper!"),
        ("weigh the parcel first", "the parcel must be weighed beforehand"),
        ("don't use staples", "avoid staples"),
        ("don't forget the label", "include the label"),
        ("wait two days", "wait 2 days"),
        ("No, use tape", "use tape"),
        ("用胶带封箱", "用胶带封箱"),
    ],
)
def test_rewordings_are_the_same(judge, one, other):
    assert judge.relate(lesson(one), lesson(other)) is Relation.SAME


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("insure the parcel", "never insure the parcel"),
        ("a signature is required", "a signature isn't required"),
        ("turn tracking on", "turn tracking off"),
        ("seal the box", "unseal the box"),
        ("use the smallest box", "use the largest box"),
        ("wait 2 days", "wait 3 days"),
        ("wait 2 days", "wait 2 weeks"),
        ("hand it to Ingrid", "hand it to Pavel"),
        ("weigh before sealing", "seal before weighing"),
        ("prefer tape over glue", "prefer glue over tape"),
        ("use tape, not glue", "use glue instead of tape"),
        ("Paket versichern", "Paket nicht versichern"),
    ],
)
def test_contradictions_conflict_in_either_order(judge, one, other):
    assert judge.relate(lesson(one), lesson(other)).clashes
    assert judge.relate(lesson(other), lesson(one)).clashes
    assert not judge.supports(lesson(one), lesson(other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("include the invoice", "include a catalogue"),
        ("weigh the parcel", "never use staples"),
        ("don't ship on Monday", "don't ship on Friday"),
        ("wrap the parcel", "wrap the fragile parcel"),
        ("👍", "👎"),
        ("pad it with straw", "pad it with foam"),
        ("nothing before 9am", "nothing after 5pm"),
        ("no shorter than 12cm", "no longer than 20cm"),
        ("send it to Ingrid", "send it as a PDF"),
        ("collect it from the depot", "collect it to the depot"),
        ("file it under customs form", "file it under form customs"),
        ("handle as parcel pickup when", "handle as parcel pickup how"),
    ],
)
def test_advice_that_can_be_followed_together_is_distinct(judge, one, other):
    assert judge.relate(lesson(one), lesson(other)) is Relation.DISTINCT


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        ("insure it", "never insure it", Relation.NEGATION),
        ("wait 2 days", "wait 3 days now", Relation.CHANGE),
        ("use glue", "use tape instead of glue", Relation.NEGATION),
        ("I work at Acme", "I work for Initech", Relation.CHANGE),
        ("wait 2 days", "wait 3 days", Relation.CONFLICT),
        ("insure it, and weigh it", "never insure it", Relation.CONFLICT),
        ("I live in Ghent and have two dogs", "I live in Porto", Relation.CONFLICT),
        ("I live in Ghent", "My sister lives in Porto", Relation.DISTINCT),
    ],
)
def test_only_a_plain_change_is_more_than_a_conflict(judge, old, new, relation):
    assert judge.relate(lesson(new), lesson(old)) is relation


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("shipping domestic orders", "international order shipping"),
        ("shipping glass", "shipping books"),
        ("orders under 5 kg", "orders under 9 kg"),
        ("shipping to Norway", "sending a parcel to Chile"),
    ],
)
def test_opposite_advice_for_different_cases_is_distinct(judge, one, other):
    found = judge.relate(lesson("insure it", one), lesson("don't insure it", other))
    assert found is Relation.DISTINCT


def test_long_advice_merges_only_when_identical(judge):
    one, other = (", ".join(map(str, range(start, start + 600))) for start in (0, 500))
    assert judge.relate(lesson(one), lesson(one)) is Relation.SAME
    assert judge.relate(lesson(one), lesson(other)) is Relation.DISTINCT


def test_a_complaint_about_the_mistake_is_not_read_as_a_wish(judge):
    complaint = lesson("You booked a window seat. I want the aisle", "book my flight")
    assert judge.dissents(complaint, lesson("window seat please", "book my flight"))
    assert judge.supports(complaint, lesson("aisle seat please", "book my flight"))


@pytest.fixture
def taught(embedder):
    """What is left of two lessons, where a scripted judge has one opinion."""

    def taught(opinion, *advice):
        reply = {"gist": "", "others": [{"n": 1, "gist": "", "advice": opinion}]}
        model = ScriptedChatModel(lambda _: json.dumps(reply))
        with Reflexio(":memory:", embedder=embedder, model=model, worker="off") as memory:
            for do in advice:
                memory.teach("shipping an order", do, user_id="u", source="user")
            assert len(model.requests) <= 1
            return memory.lessons(user_id="u")

    return taught


def test_a_model_recognises_a_paraphrase_that_shares_no_word(taught):
    [one] = taught("same", "add plenty of padding", "surround the goods with cushioning")
    assert len(one.evidence) == 2


@pytest.mark.parametrize(
    "advice",
    [
        ("insure the parcel", "it's been said before: never insure the parcel"),
        ("pad it with 2 layers", "cushion all sides 3 times"),
        ("hand it to Ingrid", "the one who takes it is Pavel"),
    ],
)
def test_a_model_cannot_merge_across_a_negation_a_number_or_a_name(taught, advice):
    assert all(len(each.evidence) == 1 for each in taught("same", *advice))


def test_a_judges_word_alone_only_opens_a_conflict(taught):
    lessons = taught("opposite", "post it today", "wait for the bank to clear the payment")
    assert [len(each.conflicts) for each in lessons] == [1, 1]


@pytest.mark.parametrize(
    "advice",
    [
        ("don't post it on a holiday", "never post it unsigned"),
        ("post at least 3 copies", "don't post more than 8 copies"),
        ("the parcel must weigh over 1 kg", "the parcel must weigh under 20 kg"),
    ],
)
def test_a_judge_cannot_set_two_bans_or_two_limits_against_each_other(taught, advice):
    assert [each.conflicts for each in taught("opposite", *advice)] == [(), ()]


@pytest.mark.parametrize(
    "advice",
    [("keep it under 100 words", "keep it over 500 words"), ("make it shorter", "make it longer")],
)
def test_limits_that_leave_no_room_can_be_a_conflict(taught, advice):
    assert [len(each.conflicts) for each in taught("opposite", *advice)] == [1, 1]


@pytest.mark.parametrize(
    "advice",
    [("no glossy paper", "no staples"), ("send it by courier", "keep a copy for the file")],
)
def test_a_careless_same_merges_no_two_rules(taught, advice):
    assert len(taught("same", *advice)) == 2


COMPATIBLE = [
    "nothing before 9am", "nothing after 5pm", "never on Monday", "never on Friday",
    "at least 15 minutes", "at most 50 minutes", "cc Ingrid", "cc Pavel", "add an agenda",
    "add a video link", "book a room", "don't book a room for calls", "use Zoom",
    "send the invite to Ingrid", "send the invite as a link", "I'm allergic to cats",
    "I'm allergic to nuts", "I live in Ghent", "I work at Acme",
]  # fmt: skip


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.permutations(COMPATIBLE), st.sampled_from(["user", "operator"]))
def test_no_order_of_teaching_compatible_rules_loses_one(embedder, rules, source):
    with Reflexio(":memory:", embedder=embedder, worker="off") as memory:
        for do in rules:
            memory.teach("booking my meetings", do, user_id="u", source=source)
        assert sorted(each.do for each in memory.lessons(user_id="u")) == sorted(rules)
