import pytest

from reflexio_langgraph.text.terms import stem, terms, tokens, words


@pytest.mark.parametrize(
    "forms",
    [
        "refund refunds refunded refunding",
        "note notes noted noting",
        "use uses used using",
        "ship ships shipped shipping shipment",
        "query queries queried",
        "rotate rotates rotating rotation",
        "summarise summarize summarized",
        "box boxes",
        "close closes closed closing",
        "create created creating",
        "approve approved approval",
        "address addresses",
    ],
)
def test_the_forms_of_a_word_have_one_stem(forms):
    assert len({stem(word) for word in forms.split()}) == 1


@pytest.mark.parametrize(("one", "other"), [("note", "not"), ("care", "car"), ("3pm", "3am")])
def test_different_words_keep_apart(one, other):
    assert stem(one) != stem(other)


def test_numbers_addresses_and_identifiers_stay_whole():
    whole = ["9:15", "1,000", "eu-west-1", "card_arrival", "kim@example.org", "C++"]
    assert tokens(", ".join(whole) + ". Opt-in") == [*whole, "Opt", "in"]


def test_apostrophes_and_case_make_no_difference():
    assert words("DON’T touch Kim's") == words("dont touch kim")


def test_a_script_without_spaces_is_read_by_the_character():
    assert words("用PDF发送") == ["用", "pdf", "发", "送"]


def test_terms_leave_out_function_words():
    assert terms("Please don't refund all of the orders") == terms("order refunded")
