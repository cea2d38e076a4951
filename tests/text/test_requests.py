import pytest

from reflexio_langgraph.text.about_memory import opts_out
from reflexio_langgraph.text.names import identifiers
from reflexio_langgraph.text.own_words import is_acknowledgement


@pytest.mark.parametrize("text", ["Thanks!", "ok, great, thank you so much", "👍", "", "got it."])
def test_an_acknowledgement_is_recognised(text):
    assert is_acknowledgement(text)


@pytest.mark.parametrize(
    "text", ["thanks, now refund it", "okra recipe", "no, grams", "退款", "42"]
)
def test_a_short_request_is_no_acknowledgement(text):
    assert not is_acknowledgement(text)


@pytest.mark.parametrize(
    "text",
    [
        "Don't personalise this: plan a dinner",
        "Answer without using your memory.",
        "ignore my preferences and pick any seat",
        "Please do not use what you know about me",
        "give me a generic answer, no personalization",
        "Don't use any saved lessons for this one",
    ],
)
def test_an_opt_out_is_recognised(text):
    assert opts_out(text)


@pytest.mark.parametrize(
    "text",
    [
        "don't use memory mapping for this file",
        "why do you always ignore my preferences?",
        "don't ignore my preferences",
        "order a mug without personalised engraving",
        "sort the list without using any memory beyond O(1)",
        "personalise the welcome email",
        "I want a mug with no personalisation",
    ],
)
def test_talk_of_memory_or_personalising_is_no_opt_out(text):
    assert not opts_out(text)


def test_identifiers_are_codes_and_names_but_not_times_or_amounts():
    assert identifiers("ORA-00942 on dim_users, then error 4012") == [
        "4012",
        "ora-00942",
        "dim_users",
    ]
    assert identifiers("move 401k money on the 22nd at 9am, $1500") == []
