import csv
import io

import pytest

from reflexio_langgraph.errors import ConfigurationError
from tests.importers.samples import problems, requests

HEADER = ["question", "agent_answer", "expert_answer", "user", "verdict"]
ROWS = [
    ["Is the café open?", 'Yes, "always"', "Until five;\nnot on Sundays", "ada", "fail"],
    ["Can I bring a dog?", "Yes", "", "007", "pass"],
]
EXPECTED = [
    ("Is the café open?", 'Yes, "always"', "Until five;\nnot on Sundays", "ada", False),
    ("Can I bring a dog?", "Yes", None, "007", True),
]


def sheet(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def reviews(found):
    assert not problems(found)
    return [
        (*(m.content for m in each.messages), each.messages[1].expert, each.user_id, each.passed)
        for each in found
    ]


CLEAN = sheet([HEADER, *ROWS])
SAVED = {
    "clean": CLEAN,
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "Excel's Unicode text": sheet([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": sheet([HEADER, *ROWS], delimiter=";"),
    "a separator line": "sep=;\n" + sheet([HEADER, *ROWS], delimiter=";"),
    "a title": "[Draft] Questions, answers and more\n\n" + CLEAN,
    "a pasted example": f"```csv\n{CLEAN}```\n",
    "empty rows": sheet([[], HEADER, [""] * 5, ROWS[0], [], ROWS[1], [" "]]),
    "empty columns": sheet([["", *row, "", ""] for row in (HEADER, *ROWS)]),
    "another order": sheet([row[::-1] for row in (HEADER, *ROWS)]),
    "the header again": sheet([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "people's headers": sheet(
        [[" QUESTION ", "The agent’s answer", "Ideal Response", "User ID", "Pass/Fail"], *ROWS]
    ),
    "placeholders": sheet([HEADER, ROWS[0], [*ROWS[1][:2], "N/A", "007", "✅"]]),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_sheet_reads_the_same_however_it_was_saved(read, content):
    assert reviews(read(content, "review.csv")) == EXPECTED


def test_other_headers_can_be_mapped(read):
    columns = {"question": "Frage", "answer": "bot", "expert": "Answer"}
    content = sheet([["Frage", "Bot", "Answer", "user", "verdict"], *ROWS])
    assert reviews(read(content, "review.csv", columns=columns)) == EXPECTED


def test_unknown_headers_are_named_with_the_way_to_map_them(read):
    [problem] = problems(read("Frage;Antwort\nWann?;Bald\n", "review.csv"))
    assert "Found: Frage, Antwort" in problem
    assert "--column" in problem


def test_a_mapped_header_that_is_missing_is_never_passed_over(read):
    [problem] = problems(read(CLEAN, "review.csv", columns={"expert": "Gold"}))
    assert "'Gold'" in problem


def test_a_column_that_is_not_read_is_mentioned(read, caplog):
    read("question,answer,Fixed by Ann\nWhen?,Soon,At five\n", "review.csv")
    assert "Fixed by Ann" in caplog.text


def test_only_known_columns_can_be_mapped(read):
    with pytest.raises(ConfigurationError, match="question, answer, expert"):
        read(CLEAN, "review.csv", columns={"gold": "Gold"})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("When?,Soon,,ada,perhaps", "'perhaps'"),
        (",Soon,,ada,pass", "no question"),
        ("Total: 2", "no answer"),
        ("Well, when?,Soon,,ada,pass", "6 cells"),
        ('"When" is it?,Soon,,ada,pass', "quotes"),
    ],
)
def test_a_bad_row_is_reported_by_its_line_and_the_rest_are_kept(read, row, cause):
    found = read(sheet([HEADER, ROWS[0]]) + f"{row}\n" + sheet(ROWS[1:]), "review.csv")
    [problem] = problems(found)
    assert problem.startswith("review.csv, line 4: ")
    assert cause in problem
    assert len(requests(found)) == 2


def test_an_unclosed_quote_names_the_lines_that_it_swallowed(read):
    found = read('question,answer\nA?,a\n"B?,b\nC?,c\n', "review.csv")
    assert "Lines 3 to 4 were left out" in problems(found)[0]


def test_a_long_cell_is_read(read):
    assert requests(read(sheet([HEADER, ["x" * 200_000, "y"]]), "review.csv")) == ["x" * 200_000]


def test_a_sheet_saved_as_json_reads_the_same(read):
    assert reviews(read([dict(zip(HEADER, row, strict=True)) for row in ROWS])) == EXPECTED


@pytest.mark.parametrize("question", [None, ""])
def test_a_json_row_with_a_blank_question_says_so(read, question):
    (problem,) = read([{"question": question, "answer": "Yes."}])
    assert problem.cause == "The row has no question."
