import re

import pytest
import yaml

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.governance import export_skill
from reflexio_langgraph.testing import ScriptedChatModel
from tests.governance.scenes import learn, served

WHEN = "the nightly build fails"
STEPS = ["Delete the stale lockfile.", "Reinstall the packages.", "Commit the regenerated files."]
PATH = ("find_order", "check_policy", "refund")


def reflect(memory, do, cause="the lockfile is out of date", source="check"):
    return learn(memory, "ci", WHEN, do, kind="reflection", cause=cause, source=source)


def succeed(memory, run_id):
    fields = {"kind": "strategy", "tools": PATH, "source": "check", "run_id": run_id}
    learn(memory, "ann", "refund my order", f"Call {', '.join(PATH)}.", **fields)


@pytest.fixture
def skill(memory):
    for step in STEPS:
        assert memory.review.candidates() == []
        reflect(memory, step)
    [skill] = memory.review.candidates()
    return skill


def test_one_users_lessons_with_one_cause_become_an_ordered_procedure(skill):
    assert skill.kind == "skill"
    assert skill.do.splitlines() == [f"{n}. {step}" for n, step in enumerate(STEPS, start=1)]


def test_an_approved_skill_replaces_its_parts(memory, skill):
    assert sorted(served(memory, "ci", WHEN)) == sorted(STEPS)
    memory.review.approve(skill.id, by="rita")
    assert served(memory, "ci", WHEN) == [skill.do]


def test_other_causes_and_opinions_make_no_skill(memory):
    reflect(memory, STEPS[0])
    reflect(memory, STEPS[1], cause="the runner ran out of disk")
    reflect(memory, STEPS[2], source="judge")
    reflect(memory, "Pin the compiler.")
    assert memory.review.candidates() == []


def test_opposite_advice_never_shares_a_skill(memory):
    cause = "the lockfile is out of date"
    learn(
        memory, "ci", "cutting a release", "Keep the stale lockfile.", cause=cause, source="check"
    )
    for step in STEPS:
        reflect(memory, step)
    [skill] = memory.review.candidates()
    assert skill.do.count("stale lockfile") == 1


def test_a_new_step_revises_an_approved_skill(memory, skill):
    memory.review.approve(skill.id, by="rita")
    reflect(memory, "Rerun the pipeline.")
    [revision] = memory.review.candidates()
    assert (revision.revises, len(revision.do.splitlines())) == (skill.id, 4)


def test_a_path_that_keeps_succeeding_is_proposed_once(memory):
    for run_id in "abc":
        assert memory.review.candidates() == []
        succeed(memory, run_id)
    [skill] = memory.review.candidates()
    assert skill.tools == PATH
    memory.review.reject(skill.id, by="rita")
    succeed(memory, "d")
    assert memory.review.candidates() == []


def test_only_an_approved_skill_exports_and_its_text_stays_text(memory, skill, tmp_path):
    with pytest.raises(InputError, match="Approve it first"):
        export_skill(skill, tmp_path)
    approved = memory.review.approve(skill.id, by="rita", when='../CI: "red"\n---\nname: x')
    path = export_skill(approved, tmp_path)
    assert path == tmp_path / f"ci-red-name-x-{skill.id[:6]}" / "SKILL.md"
    lines = path.read_text().splitlines()
    assert lines[:2] == ["---", f'name: "{path.parent.name}"']
    assert (lines[3], f"2. {STEPS[1]}" in lines) == ("---", True)


@pytest.mark.parametrize(
    "when",
    ["Ship it 🚀", "a --- b ----- c", '\x85\u2028\ufffe\x7f\\n"', "只有中文", "é🚀" * 900, "-"],
)
def test_an_export_is_valid_whatever_its_text_holds(memory, skill, tmp_path, when):
    path = export_skill(memory.review.approve(skill.id, by="rita", when=when), tmp_path)
    _, front, body = path.read_text(encoding="utf-8").split("---", 2)
    fields = yaml.safe_load(front)
    assert re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
    assert (fields["name"], len(fields["name"]) <= 64) == (path.parent.name, True)
    assert len(fields["description"].encode().decode()) <= 1024
    assert not when.isprintable() or fields["description"].startswith(f"Use when: {when[:400]}")
    assert skill.do in body


@pytest.mark.parametrize("start", ["575032", "012345", "0b1010"])
def test_a_name_that_looks_like_a_number_is_exported_as_text(memory, skill, tmp_path, start):
    approved = memory.review.approve(skill.id, by="rita", when="只有中文")
    path = export_skill(approved.replace(id=start + skill.id[6:]), tmp_path)
    assert yaml.safe_load(path.read_text(encoding="utf-8").split("---")[1])["name"] == start


def test_with_a_coach_it_alone_writes_the_skills(open_memory):
    memory = open_memory(model={"coach": ScriptedChatModel([])})
    for step in STEPS:
        reflect(memory, step)
    assert memory.review.candidates() == []
