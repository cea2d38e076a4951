"""Fill one request's block within its budgets, with a reason for each lesson left out."""

from collections.abc import Iterable, Sequence

from reflexio_langgraph.records.recall import Explanation
from reflexio_langgraph.retrieval.block import disputes, entry, estimate_tokens, frame
from reflexio_langgraph.retrieval.ranking import reason_to_skip
from reflexio_langgraph.retrieval.scope import Scope
from reflexio_langgraph.text.terms import word_parts


class Selection:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._settings = scope, scope.ctx.settings
        self._standing: list[Explanation] = []
        self._relevant: list[Explanation] = []
        self._left_out: list[Explanation] = []
        self._chosen: dict[str, Explanation] = {}
        self._lines: list[str] = []
        self._advice: dict[tuple[str, ...], str] = {}

    def leave_out(self, match: Explanation, reason: str) -> None:
        self._left_out.append(match.replace(given=False, reason=reason))

    def servable(self, matches: Iterable[Explanation]) -> list[Explanation]:
        """Those that may be served to this caller."""
        kept = []
        for match in matches:
            if reason := self._scope.objection(match.lesson, match.agent):
                self.leave_out(match, reason)
            else:
                kept.append(match)
        return kept

    def add_standing(self, ranked: Sequence[Explanation]) -> None:
        for match in _wholes_first(ranked):
            sides = self._sides(match.replace(reason="a standing preference"))
            tokens = sum(estimate_tokens(entry(each.lesson)) for each in self._standing + sides)
            if reason := self._replaced(match):
                self.leave_out(match, reason)
            elif tokens > self._settings.standing_token_budget:
                self.leave_out(match, "over the budget for standing preferences")
            else:
                self._take(sides, self._standing)

    def add(self, ranked: Sequence[Explanation], floor: float | None = None) -> None:
        """Take lessons in order, each for its own `reason`, while the budget lasts.

        With a `floor`, each case must also hold its own against the better cases.
        """
        for match in _wholes_first(ranked):
            if reason := self._replaced(match) or self._surplus(match, floor):
                self.leave_out(match, reason)
                continue
            sides = self._sides(match)
            lines = self._lines + [entry(each.lesson) for each in sides]
            asks = disputes([each.lesson for each in self._relevant + sides])
            if estimate_tokens(frame(lines + asks)) > self._settings.token_budget:
                self.leave_out(match, "over the token budget")
            else:
                self._lines = lines
                self._take(sides, self._relevant)
        # A user's lesson for one situation can override a playbook that goes with every request.
        standing, self._standing = self._standing, []
        self._chosen = {each.lesson.id: each for each in self._relevant}
        self.add_standing(standing)

    def explain(self) -> list[Explanation]:
        """Every lesson considered, the chosen first, in the form in which it may be shown."""
        rest = {e.lesson.id: e for e in self._left_out if e.lesson.id not in self._chosen}
        ordered = sorted(rest.values(), key=lambda each: -each.score)
        return [self._scope.served(each) for each in (*self._relevant, *self._standing, *ordered)]

    def _take(self, sides: list[Explanation], group: list[Explanation]) -> None:
        group += sides
        self._chosen |= {each.lesson.id: each for each in sides}

    def _replaced(self, match: Explanation) -> str | None:
        for id_, chosen in self._chosen.items():
            if match.lesson.id in chosen.lesson.parts:
                return f"replaced by {id_}"
        return None

    def _surplus(self, match: Explanation, floor: float | None) -> str | None:
        """Why a lesson is one too many. Only a limit that the application set applies to rules."""
        most = self._settings.max_lessons
        if "max_lessons" in self._settings.model_fields_set and len(self._relevant) >= most:
            return f"past the limit of {most} lessons"
        if floor is not None and not match.rule:
            cases = [each for each in self._relevant if not each.rule]
            return reason_to_skip(match, cases, floor, most)
        first = self._advice.setdefault(word_parts(match.lesson.do), match.lesson.id)
        return f"it repeats {first}" if first != match.lesson.id and first in self._chosen else None

    def _sides(self, match: Explanation) -> list[Explanation]:
        """The lesson with its opponents: both sides of an open conflict are shown, or neither."""
        sides = [match.replace(given=True)]
        for other in self._scope.find(match.lesson.conflicts, match.agent):
            if not self._scope.find(other.outranked_by, match.agent):
                reason = f"it is in conflict with {match.lesson.id}"
                sides.append(
                    Explanation(lesson=other, agent=match.agent, given=True, reason=reason)
                )
        return [each for each in sides if each.lesson.id not in self._chosen]


def _wholes_first(ranked: Sequence[Explanation]) -> list[Explanation]:
    """Move a lesson that replaces others to just before the best of them."""
    wholes = [each for each in ranked if each.lesson.parts]
    order: dict[str, Explanation] = {}

    def place(match: Explanation, among: list[Explanation]) -> None:
        for whole in among:
            if match.lesson.id in whole.lesson.parts:
                place(whole, [each for each in among if each is not whole])
        order.setdefault(match.lesson.id, match)

    for match in ranked:
        place(match, wholes)
    return list(order.values())
