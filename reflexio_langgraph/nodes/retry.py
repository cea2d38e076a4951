"""Reflexion's loop: after a failed attempt, reflect and decide whether to try again."""

from reflexio_langgraph.concurrency import Call, Flow
from reflexio_langgraph.context import Context
from reflexio_langgraph.learning import extraction
from reflexio_langgraph.learning.cleaning import clean_run, clean_verdict
from reflexio_langgraph.records import Draft, Lesson, Run, Verdict

# Reflexion (Shinn et al., 2023) keeps the last one to three.
_REFLECTIONS_SHOWN = 3


class Retries:
    """The failed attempts of one run."""

    def __init__(self, ctx: Context, allowed: int) -> None:
        self.failed: list[Run] = []
        self._ctx = ctx
        self._allowed = allowed
        self._reflections: list[Draft] = []

    def reflect(self, run: Run, verdict: Verdict | None) -> Flow[bool]:
        """Reflect on an attempt if another should follow, and say whether one should."""
        if verdict is None or verdict.passed or len(self.failed) >= self._allowed:
            return False
        if _conduct(run) in map(_conduct, self.failed):
            return False
        ctx, earlier = self._ctx, self._reflections
        try:
            reflection = yield Call(
                lambda: extraction.reflect(
                    ctx, clean_run(ctx, run), clean_verdict(ctx, verdict), earlier
                )
            )
        except Exception as error:  # noqa: BLE001 - the attempt's own result stands
            ctx.fault("retry", error)
            return False
        self.failed.append(run)
        self._reflections = [*earlier, reflection][-_REFLECTIONS_SHOWN:]
        return True

    def lessons(self) -> list[Lesson]:
        """What the next attempt is shown: the agent's own word, until it leads to a pass."""
        # A lesson with no owner would be shown as an approved playbook.
        owner = self.failed[-1].user_id or "anonymous"
        advice = (each.model_dump(exclude={"quote", "turn"}) for each in self.drafts(None))
        return [Lesson(**each, user_id=owner) for each in advice]

    def drafts(self, verdict: Verdict | None) -> list[Draft]:
        """The reflections to keep. Only a pass shows them to be more than the agent's own word."""
        source = verdict.source if verdict and verdict.passed else "agent"
        return [each.replace(source=source) for each in self._reflections]

    def with_their_cost(self, run: Run) -> Run:
        attempts = [*self.failed, run]
        return run.replace(
            steps=sum(each.steps for each in attempts), tokens=sum(each.tokens for each in attempts)
        )


def _conduct(run: Run) -> object:
    """What an attempt did, without the ids that differ each time."""
    said = (m for m in run.messages[run.start :] if m.role == "assistant")
    did = [(m.content, [(c.name, c.args) for c in m.tool_calls]) for m in said]
    return run.error, did or repr(run.output)
