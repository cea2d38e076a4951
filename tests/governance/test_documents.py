import json

import pytest

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.testing import ScriptedChatModel

DOCUMENT = """\
# Shop

Refund up to $500 without asking a manager.

## Code

- Run the tests before a commit:
  - unit tests
  - the café's smoke test

  ```sh
  make test  # all of them
  ```
- Indent with tabs.

Never do these:

* push to main
* edit `dist/`

Install with pnpm.

```sh
# Not a heading
pnpm install
```

<!-- Ask Rita -->

## Later
"""
RULES = [
    ("Shop", "Refund up to $500 without asking a manager."),
    (
        "Shop > Code",
        "Run the tests before a commit:\n- unit tests\n- the café's smoke test\n\n"
        "```sh\nmake test  # all of them\n```",
    ),
    ("Shop > Code", "Indent with tabs."),
    ("Shop > Code", "Never do these:\n- push to main"),
    ("Shop > Code", "Never do these:\n- edit `dist/`"),
    ("Shop > Code", "Install with pnpm.\n\n```sh\n# Not a heading\npnpm install\n```"),
]


@pytest.fixture
def propose(memory, tmp_path):
    def propose(content, memory=memory, **options):
        path = tmp_path / "AGENTS.md"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return memory.review.propose_file(path, by="rita", **options)

    return propose


def rules(proposal):
    return [(each.when, each.do) for each in proposal.candidates]


def approve(memory, proposal):
    memory.review.approve_all([each.id for each in proposal.candidates], by="rita")


def test_each_item_is_a_candidate_and_the_rest_is_listed(memory, propose):
    proposal = propose(DOCUMENT, project="shop")
    assert rules(proposal) == RULES
    assert [(each.line, each.text) for each in proposal.left_out] == [
        (28, "<!-- Ask Rita -->"),
        (30, "## Later"),
    ]
    assert memory.playbooks() == []
    approve(memory, proposal)
    assert len(memory.recall("Fix issue 12", user_id="ann", project="shop").lessons) == len(RULES)
    assert not memory.recall("Fix issue 12", user_id="ann", project="blog").lessons


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_document_saved_on_windows_is_the_same_document(propose, encoding):
    propose(DOCUMENT)
    again = propose(DOCUMENT.replace("- I", "-\xa0I").replace("\n", " \r\n").encode(encoding))
    assert (again.new, rules(again)) == (0, RULES)


def test_a_changed_document_proposes_only_the_differences(memory, propose):
    approve(memory, propose(DOCUMENT))
    changed = DOCUMENT.replace("$500", "$200").replace("Indent with tabs.", "Sort all imports.")
    proposal = propose(changed.replace("Install with", "Install\nwith"))
    assert [
        (each.do, each.revises and memory.review.get(each.revises).do, each.retires)
        for each in proposal.candidates
    ] == [
        ("Refund up to $200 without asking a manager.", RULES[0][1], False),
        ("Sort all imports.", None, False),
        ("Indent with tabs.", "Indent with tabs.", True),
    ]
    assert propose(changed).new == 0
    approve(memory, proposal)
    served = " ".join(each.do for each in memory.playbooks())
    assert "$200" in served and "$500" not in served and "tabs" not in served


def test_a_change_that_is_changed_again_or_undone_leaves_no_stale_candidate(memory, propose):
    approve(memory, propose(DOCUMENT))
    propose(DOCUMENT.replace("$500", "$200").replace("- Indent with tabs.", ""))
    propose(DOCUMENT.replace("$500", "$300"))
    [waiting] = memory.review.candidates()
    assert "$300" in waiting.do and "$500" in memory.review.get(waiting.revises).do
    assert propose(DOCUMENT).candidates == memory.review.candidates() == []


def test_what_a_reviewer_rejected_or_reworded_does_not_come_back(memory, propose):
    first, second, *_ = propose(DOCUMENT).candidates
    memory.review.reject(first.id, by="rita")
    memory.review.approve(second.id, by="rita", do="Run make test.")
    assert propose(DOCUMENT).new == 0


def test_a_numbered_item_keeps_its_place_and_renumbering_is_no_change(propose):
    assert rules(propose("1. Bump.\n2. Tag.")) == [("item 1", "Bump."), ("item 2", "Tag.")]
    assert propose("1. Test.\n2. Bump.\n3. Tag.").new == 1


def test_a_cursor_rule_keeps_the_files_that_it_is_for(propose):
    proposal = propose("---\nglobs: *.py\nalwaysApply: false\n---\n• Use ruff.\n• Add types.\n")
    assert rules(proposal) == [("Files that match *.py", do) for do in ("Use ruff.", "Add types.")]
    assert [each.reason for each in proposal.left_out] == ["front matter"]


def test_an_item_keeps_the_sentence_or_the_tag_that_forbids_it(propose):
    text = "Never do the following.\n\n- Push to main\n\n<avoid>\n- Tabs\n- Globals\n</avoid>\n"
    assert rules(propose(f"{text}Be brief.")) == [
        ("Any request", "Never do the following.\n- Push to main"),
        ("avoid", "Tabs"),
        ("avoid", "Globals"),
        ("Any request", "Be brief."),
    ]


def test_a_bold_title_goes_with_its_paragraph(propose):
    passages = ["**On Fridays**\n\nDo not deploy.", "**Be brief.**", "Smile."]
    assert [do for _, do in rules(propose("\n\n".join(passages)))] == passages


def test_an_import_is_listed_and_a_tag_in_code_stays(propose):
    rule = "Wrap pages:\n\n```html\n<main>\n</main>\n```"
    proposal = propose(f"@AGENTS.md\n\n{rule}")
    assert rules(proposal) == [("Any request", rule)]
    assert [each.text for each in proposal.left_out] == ["@AGENTS.md"]


def test_rules_that_came_together_are_compared_only_once_one_is_reworded(open_memory, propose):
    """The model is scripted, and only counts its calls."""
    compared = []

    def reply(messages):
        if '"convert"' in messages[-1].text:
            return '{"passages": []}'
        compared.append(messages[-1].text)
        return '{"related": []}'

    memory = open_memory(model=ScriptedChatModel(reply), worker="off")
    approve(memory, proposal := propose(DOCUMENT, memory))
    assert compared == []
    memory.review.edit(proposal.candidates[0].id, by="rita", do="Indent with spaces.")
    assert any("Indent with tabs." in each for each in compared)


def test_a_secret_a_repeat_and_a_passage_past_the_limit_are_listed(propose):
    key = "sk-ant-api03-" + "a1B2" * 12
    proposal = propose(f"- Be brief.\n- Use the key {key}.\n- Be brief.\n- {'Long. ' * 700}")
    assert rules(proposal) == [("Any request", "Be brief.")]
    assert [each.line for each in proposal.left_out] == [2, 3, 4]
    assert key not in str(proposal)


@pytest.mark.parametrize(("content", "cause"), [("", "no paragraph"), ("%PDF-1.7", "a PDF")])
def test_a_file_with_no_rules_is_refused_and_retires_nothing(memory, propose, content, cause):
    approve(memory, propose(DOCUMENT))
    with pytest.raises(InputError, match=cause):
        propose(content)
    assert memory.review.candidates() == []


def test_a_model_splits_passages_and_is_asked_only_about_changed_ones(open_memory, propose):
    """The model is scripted, so this shows only the plumbing."""
    asked = []

    def reply(messages):
        if '"convert"' not in messages[-1].text:
            return "{}"
        asked.append(json.loads(messages[-1].text)["convert"])
        two = [{"when": "Booking", "do": "Ask the name."}, {"when": "Paying", "do": "Take cards."}]
        passages = [(1, [], "Welcome."), (3, two, "")]
        return json.dumps(
            {"passages": [{"passage": n, "rules": r, "left_out": out} for n, r, out in passages]}
        )

    memory = open_memory(model=ScriptedChatModel(reply), worker="off")
    text = "Welcome.\n\nAsk the name, and take cards.\n\nSmile."
    proposal = propose(text, memory)
    assert [each.do for each in proposal.candidates] == ["Ask the name.", "Take cards.", "Smile."]
    assert [each.text for each in proposal.left_out] == ["Welcome."]
    assert [propose(each, memory).new for each in (text, f"{text}\n\nWave.")] == [0, 1]
    assert asked == [[1, 3, 5], [7]]


def test_a_passage_keeps_its_own_words_if_the_model_invents_a_code_twice(open_memory, propose):
    rules = {1: "Offer SAVE20.", 3: "Smile."}
    passages = [
        {"passage": line, "rules": [{"when": "Selling", "do": do}], "left_out": ""}
        for line, do in rules.items()
    ]
    model = ScriptedChatModel(lambda messages: json.dumps({"passages": passages}))
    proposal = propose("Offer a voucher.\n\nAlways smile.", open_memory(model=model, worker="off"))
    assert [each.do for each in proposal.candidates] == ["Offer a voucher.", "Smile."]
