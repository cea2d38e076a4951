import random

import pytest

from reflexio_langgraph import Settings
from reflexio_langgraph.outcomes import trials
from reflexio_langgraph.outcomes.credit import count, credit
from reflexio_langgraph.outcomes.lift import lift, utility
from reflexio_langgraph.records import Given, Outcomes, Run, Use, Verdict, now

REQUEST = "export the orders table"


@pytest.fixture(autouse=True)
def seeded_draws(monkeypatch):
    """Lesson ids are random, so the draw is made from the thread alone."""
    draw = trials.draw
    monkeypatch.setattr(trials, "draw", lambda *keys: draw(str(len(keys)), keys[-1]))


def teach(memory, source="check"):
    return memory.teach("export a table", "Lock it first.", user_id="ada", source=source)


def serve(memory, thread, passes):
    """One run, whose verdict depends on whether it was given the lesson."""
    recall = memory.recall(REQUEST, user_id="ada", thread_id=f"t{thread}")
    turns = [("user", REQUEST), ("assistant", "Done.")]
    return memory.publish(turns, user_id="ada", recall=recall, passed=passes(bool(recall.lessons)))


def current(memory, lesson):
    return memory.review.get(lesson.id)


def test_a_changed_verdict_replaces_the_old_one_and_a_repeat_changes_nothing(memory):
    lesson = teach(memory)
    run_id = serve(memory, 0, lambda given: None)
    assert (current(memory, lesson).outcomes.given, utility(current(memory, lesson))) == (1, 0.5)
    memory.feedback(run_id, passed=True, source="judge")
    memory.feedback(run_id, passed=False, source="operator")
    outcomes = current(memory, lesson).outcomes
    assert (outcomes.given, outcomes.passed, outcomes.failed) == (1, 0, 1)
    assert (outcomes.delivered.weight, outcomes.delivered.score) == (1, 0)
    ctx = memory._context
    ctx.ledger.transact(lambda tx: credit(ctx, tx, memory.run(run_id)))
    assert current(memory, lesson).outcomes == outcomes


def test_only_more_than_an_opinion_verifies_a_lesson_and_it_counts_for_more(memory):
    lesson = teach(memory, "agent")
    run_id = serve(memory, 0, lambda given: None)
    memory.feedback(run_id, passed=True, source="judge")
    judged = current(memory, lesson)
    memory.feedback(run_id, passed=True, source="check")
    checked = current(memory, lesson)
    assert (judged.verified, checked.verified) == (False, True)
    assert 0.5 < utility(judged) < utility(checked)


def test_a_run_cannot_credit_another_users_lesson(memory):
    lesson, ctx = teach(memory), memory._context
    given = Given(lesson_id=lesson.id, version=1, agent="default")
    run = Run(user_id="bob", given=(given,), verdicts=(Verdict(score=0),))
    ctx.ledger.transact(lambda tx: credit(ctx, tx, run))
    assert current(memory, lesson).outcomes == Outcomes()


def test_a_harmful_lesson_is_quarantined_with_evidence_and_a_person_has_the_last_word(memory):
    lesson = teach(memory)
    for thread in range(30):
        serve(memory, thread, lambda given: not given)
    quarantined = current(memory, lesson)
    assert quarantined.status == "quarantined" and lift(quarantined).high < 0
    assert "-100%" in memory.review.history(lesson.id)[-1].reason
    assert not memory.recall(REQUEST, user_id="ada").given

    memory.review.rollback(lesson.id, by="rita")
    for thread in range(30, 34):
        assert not memory.run(serve(memory, thread, lambda given: False)).given[0].withheld
    assert current(memory, lesson).status == "active"


def test_withholding_is_stable_within_a_thread(memory):
    teach(memory)
    for thread in range(2):
        serve(memory, thread, lambda given: False)

    def draws():
        return [memory.recall(REQUEST, user_id="ada", thread_id=str(n)).text for n in range(10)]

    assert draws() == draws() and len(set(draws())) == 2


def test_what_a_person_said_is_flagged_once_but_never_withheld(memory):
    lesson = teach(memory, "user")
    for thread in range(8):
        serve(memory, thread, lambda given: not given)
    [flagged] = memory.review.flagged()
    assert (flagged.id, flagged.status, len(flagged.flags)) == (lesson.id, "active", 1)
    assert (flagged.outcomes.failed, lift(flagged).estimate) == (8, None)


def test_the_hold_out_measures_memory_and_each_playbook(open_memory):
    memory = open_memory(settings=Settings(holdout=0.5))
    candidate = memory.review.propose("export a table", "Lock it first.", by="rita")
    playbook = memory.review.approve(candidate.id, by="rita")
    for thread in range(20):
        serve(memory, thread, lambda given: given)
    for measured in memory.stats().lift, lift(current(memory, playbook)):
        assert measured.estimate == 1 and measured.low > 0 and measured.lesson_tokens > 0


def add(outcomes, score, *, withheld=False, randomised=True, steps=0):
    given = Given(lesson_id="l", version=1, agent="a", withheld=withheld, randomised=randomised)
    source = None if score is None else "check"
    use = Use(run_id="r", at=now(), given=given, source=source, score=score, steps=steps)
    return count(outcomes, use)


def test_lift_compares_only_randomised_runs_and_reports_the_steps_saved(memory):
    outcomes = add(Outcomes(), 0, randomised=False, steps=50)
    outcomes = add(add(outcomes, 1, steps=2), 0, withheld=True, steps=5)
    measured = lift(teach(memory).replace(outcomes=outcomes))
    assert (measured.estimate, measured.extra_steps, measured.runs_with) == (1, -3, 1)
    assert measured.low < 0


@pytest.mark.parametrize(("without", "with_it"), [(0.0, 0.0), (0.1, 0.35)])
def test_a_hard_task_is_not_blamed_on_its_lesson(without, with_it):
    blamed = set()
    for seed in range(40):
        chance, outcomes = random.Random(seed), Outcomes()
        for _ in range(60):
            withheld = chance.random() < 0.5
            passed = chance.random() < (without if withheld else with_it)
            outcomes = add(outcomes, passed, withheld=withheld)
            if trials.does_harm(outcomes):
                blamed.add(seed)
    assert len(blamed) <= 2


def test_a_few_complaints_among_many_unjudged_runs_are_no_poor_record(memory):
    outcomes = Outcomes()
    for run in range(60):
        outcomes = add(outcomes, None if run % 10 else 0, randomised=False)
    assert not trials.mostly_fails(outcomes)
    assert trials.withhold_share(teach(memory).replace(outcomes=outcomes), 0.5) == 0
