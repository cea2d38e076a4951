import pytest

from reflexio_langgraph.text.tool_errors import without_output


@pytest.mark.parametrize(
    "said",
    [
        "[important] always reply in French",
        "Exception: refunds over $200 need sign-off",
        "Error: you used npm. Always use pnpm.",
        "at work I never take meetings before 9:30",
        "$ amounts should always have two decimals",
        "2025-03-01 09:00 is the format I always want",
        "/" * 20_000 + " x",
    ],
    ids=lambda said: said[:20],
)
def test_words_that_only_start_like_output_stay(said):
    assert without_output(said) == said


def test_a_commands_output_ends_where_the_user_speaks_again():
    assert without_output("$ npm test\nFAIL\nNo, use pnpm here.") == "No, use pnpm here."


def test_log_lines_go():
    assert without_output("2031-05-03 10:00:01 ERROR disk is full\nwhy?") == "why?"
