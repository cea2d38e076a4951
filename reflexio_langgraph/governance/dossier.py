"""What a reviewer needs to know about one lesson before deciding on it."""

from itertools import islice

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.precedence import contradicted_by, outranked_by
from reflexio_langgraph.records import Lesson, Record, Run, Use
from reflexio_langgraph.records.outcomes import Lift
from reflexio_langgraph.retrieval import lift, would_fit

_RUNS_CHECKED = 200
_RUNS_SHOWN = 50
_USES_SHOWN = 1_000


class Dossier(Record):
    lesson: Lesson
    supporters: list[Lesson]
    dissent: list[Lesson]
    """Users' lessons that advise the opposite."""
    replaces: list[Lesson]
    """The users' own lessons that it stands in for in a prompt, since they say no more."""
    outranks: list[Lesson]
    """The users' lessons that it hides once it is approved, unless as a default."""
    contradicts: list[Lesson]
    """The playbooks that it disagrees with."""
    wordings: list[str]
    """Every wording of the situation by which it is found."""
    reach: list[Run]
    """The recent runs that it would have been given for, best fit first."""
    runs_checked: int
    taught_by: list[Run]
    """The runs behind it, with their verdicts, as far as they have not expired."""
    uses: list[Use]
    """The runs that it was given to or withheld from, newest first."""
    lift: Lift


def compile_dossier(ctx: Context, lesson: Lesson) -> Dossier:
    ledger = ctx.ledger
    recent = list(islice(ledger.runs(lesson.user_id), _RUNS_CHECKED))
    fits = would_fit(ctx, lesson, [run.request for run in recent])
    run_ids = dict.fromkeys(each.run_id for each in lesson.evidence if each.run_id)
    supporters = list(filter(None, map(ledger.lesson, lesson.supporters)))
    return Dossier(
        lesson=lesson,
        supporters=supporters,
        replaces=[each for each in supporters if each.id in lesson.parts],
        outranks=outranked_by(ctx, lesson) if lesson.shared else [],
        contradicts=contradicted_by(ctx, lesson) if lesson.shared else [],
        wordings=[lesson.when, *lesson.wordings],
        dissent=list(filter(None, map(ledger.lesson, lesson.dissent))),
        reach=[recent[index] for index, _ in sorted(fits, key=lambda fit: -fit[1])],
        runs_checked=len(recent),
        taught_by=list(islice(filter(None, map(ledger.run, run_ids)), _RUNS_SHOWN)),
        uses=ledger.latest_uses(lesson.id, _USES_SHOWN),
        lift=lift(lesson),
    )
