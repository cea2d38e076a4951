"""An expert's answer to a run: replacing it, and finding what it taught."""

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.erasure import delete_lesson
from reflexio_langgraph.governance.lifecycle import queue_recount
from reflexio_langgraph.governance.neighbours import ids_of, without
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.records import Evidence, Lesson, Remark, Run, strength

_CORRECTED = "the expert's answer that taught it was corrected"


def standing_answer(run: Run) -> Remark | None:
    return next((each for each in reversed(run.remarks) if each.expert), None)


def taught_by_answer(run: Run, lesson: Lesson) -> bool:
    return any(_is_from_answer(run, each) for each in lesson.evidence)


def replace_answer(ctx: Context, tx: Transaction, run: Run, text: str, by: str) -> list[Lesson]:
    """Queue an answer for learning, and return the lessons that only earlier answers had taught.

    Those are deleted. Were they withdrawn, a lightly corrected answer would revive their old text.
    """
    if {each.expert for each in run.remarks if each.expert} == {text}:
        return []
    untaught, deleted = [], []
    for lesson in filter(None, map(tx.lesson, run.taught)):
        evidence = tuple(each for each in lesson.evidence if not _is_from_answer(run, each))
        if evidence == lesson.evidence:
            continue
        if all(each.run_id != run.id for each in evidence):
            untaught.append(lesson)
        if evidence:
            source = max((each.source for each in evidence), key=strength)
            weakened = lesson.replace(evidence=evidence, source=source)
            queue_recount(ctx, tx, tx.save_lesson(weakened, "weakened", by=by, reason=_CORRECTED))
        else:
            delete_lesson(ctx, tx, lesson, by, _CORRECTED)
            deleted.append(lesson)
    comments = (each.replace(expert=None) for each in run.remarks if each.comment)
    answer = Remark(source="expert", expert=text, by=by)
    taught = without(run.taught, *ids_of(untaught))
    tx.save_run(run.replace(remarks=(*comments, answer), taught=taught))
    tx.enqueue(ctx.job("learn", run.id, run.user_id))
    return deleted


def _is_from_answer(run: Run, evidence: Evidence) -> bool:
    """An answer that came inside the conversation has a turn, and a comment has its own quote."""
    answers = (each.expert for each in run.remarks if each.expert)
    comments = (each.comment for each in run.remarks if each.comment)
    return (
        (evidence.run_id, evidence.source, evidence.turn) == (run.id, "expert", None)
        and any(answers)
        and not any(evidence.quote in each for each in comments)
    )
