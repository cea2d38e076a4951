"""Fill one block within its budgets, with a reason for each lesson. No I/O happens here."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from reflexio_langgraph.records import Lesson, strength
from reflexio_langgraph.records.recall import Explanation, Why
from reflexio_langgraph.retrieval.block import FRAME_TOKENS, entry_tokens
from reflexio_langgraph.retrieval.ranking import why_surplus
from reflexio_langgraph.retrieval.templates import Words
from reflexio_langgraph.settings import Settings

DEFAULT_CASES = 3  # benchmarks/recall_quality.py
TOOL_FLOOR = 0.2
"""The relevance at which a lesson about a tool goes with a call that does not name the tool."""
_ALIKE = 8


class Contender(NamedTuple):
    """A lesson that may be served. Both sides of an open conflict are given, or neither."""

    match: Explanation
    opponents: Sequence[Lesson]


def tool_of(lesson: Lesson) -> str | None:
    """The one tool that a lesson is about, in lower case.

    Such a rule goes with the calls that can use the tool, and with requests that resemble it.
    """
    if len(lesson.tools) == 1:
        return lesson.tools[0].casefold()
    verb, _, name = lesson.when.partition(" ")
    return name.casefold() if verb == "Calling" and name and " " not in name else None


def waits_for_its_tool(lesson: Lesson) -> bool:
    """An approved playbook, or what a person has called a rule, is given whatever the tools."""
    is_whole = (
        lesson.shared or lesson.standing or not (lesson.sort_guessed or lesson.source == "tool")
    )
    return lesson.is_rule and not is_whole and tool_of(lesson) is not None


def most_cases(settings: Settings) -> int:
    return settings.max_cases or settings.max_lessons or DEFAULT_CASES


def _place(given: Explanation) -> tuple[bool, float]:
    """Best first. The playbooks' rules keep one order for all requests, as `improve` measures."""
    is_fixed = given.rule and given.lesson.shared
    return given.lesson.standing, given.relevance * is_fixed - given.score


class Selection:
    """Playbooks, standing preferences and a user's other lessons each have their own budget.

    Rules and cases draw on a budget separately, so that neither can push the other out.
    """

    def __init__(self, settings: Settings, floor: float | None, tools: Collection[str]) -> None:
        self._settings, self._floor, self._tools = settings, floor, tools
        self._chosen: dict[str, Explanation] = {}
        self._left_out: list[Explanation] = []
        self._spent: dict[tuple[str, bool], int] = {}
        self._cases: list[Explanation] = []
        self._counted = 0
        self._replaced: dict[str, Lesson] = {}
        self._said: dict[tuple[Words, Words], Lesson] = {}

    def fill(self, ranked: Sequence[Contender]) -> None:
        for match, opponents in _wholes_first(self._by_priority(ranked)):
            if match.lesson.id in self._chosen:
                continue
            if refusal := self._surplus(match):
                self._left_out.append(refusal)
                continue
            others = [each for each in opponents if each.id not in self._chosen]
            if not self._pay_for([match.lesson, *others]):
                self._left_out.append(match.because("over_budget"))
                continue
            self._take(match.because(self._why_given(match), given=True))
            for other in others:
                side = Explanation(lesson=other, agent=match.agent, rule=other.is_rule)
                self._take(side.because("in_conflict", match.lesson, given=True))

    def explain(self, refused: Iterable[Explanation]) -> list[Explanation]:
        """Every lesson considered, the chosen first, in the form in which it may be shown."""
        given = sorted(self._chosen.values(), key=_place)
        rest = [each for each in (*self._left_out, *refused) if each.lesson.id not in self._chosen]
        rest.sort(key=lambda each: -each.score)
        return [self._served(each) for each in (*given, *rest)]

    def _by_priority(self, ranked: Sequence[Contender]) -> list[Contender]:
        """Past the budget: what goes with every request, then what people said, then the rest.

        A crowd of rules that open alike may be cases that were not found out, so most go last too.
        """
        openings: Counter[tuple[str, ...]] = Counter()
        tiers: tuple[list[Contender], ...] = [], [], []
        for contender in ranked:
            lesson = contender.match.lesson
            is_minor = not lesson.shared and strength(lesson.source) < strength("user")
            is_minor &= tool_of(lesson) not in self._tools
            if lesson.sort_guessed and lesson.kind == "correction":
                openings[opening := _what_it_says(lesson)[0][:2]] += 1
                is_minor |= openings[opening] > _ALIKE
            tiers[0 if lesson.standing else 1 + (lesson.is_rule and is_minor)].append(contender)
        return [contender for tier in tiers for contender in tier]

    def _why_given(self, match: Explanation) -> Why:
        lesson = match.lesson
        if lesson.standing:
            return "standing"
        if waits_for_its_tool(lesson):
            return "tool" if tool_of(lesson) in self._tools else "fits"
        return "rule" if match.rule and self._settings.relevance_floor is None else "fits"

    def _surplus(self, match: Explanation) -> Explanation | None:
        """Why a lesson is not wanted beside those that are chosen, if it is not."""
        lesson, settings = match.lesson, self._settings
        if whole := self._replaced.get(lesson.id):
            return match.because("replaced", whole)
        if waits_for_its_tool(lesson) and tool_of(lesson) not in self._tools:
            floor = TOOL_FLOOR if settings.relevance_floor is None else settings.relevance_floor
            if self._floor is None or match.relevance < floor:
                return match.because("other_tools")
        if match.rule and (first := self._said.get(_what_it_says(lesson))):
            return match.because("repeats", first)
        if not match.rule and (refusal := why_surplus(match, self._cases, self._floor or 0)):
            return refusal
        is_full = not match.rule and len(self._cases) >= most_cases(settings)
        if not lesson.standing and settings.max_lessons:
            is_full |= self._counted >= settings.max_lessons
        return match.because("over_limit") if is_full else None

    def _pay_for(self, sides: Sequence[Lesson]) -> bool:
        spent = dict(self._spent)
        for side in sides:
            budget = _budget_of(side)
            key, frame = (budget, side.is_rule), FRAME_TOKENS if budget == "token_budget" else 0
            spent[key] = spent.get(key, 0) + entry_tokens(side)
            if frame + spent[key] > getattr(self._settings, budget):
                return False
        self._spent = spent
        return True

    def _take(self, side: Explanation) -> None:
        lesson = side.lesson
        self._chosen[lesson.id] = side
        self._counted += not lesson.standing
        self._replaced |= dict.fromkeys(lesson.parts, lesson)
        if side.rule:
            self._said[_what_it_says(lesson)] = lesson
        else:
            self._cases.append(side)

    def _served(self, match: Explanation) -> Explanation:
        """A playbook loses whatever came from, or points to, another user."""
        lesson = match.lesson
        if match.other and match.other.shared:
            match = match.replace(other=without_links(match.other))
        if not lesson.shared:
            return match
        conflicts = tuple(each for each in lesson.conflicts if each in self._chosen)
        return match.replace(lesson=without_links(lesson).replace(conflicts=conflicts))


def without_links(lesson: Lesson) -> Lesson:
    return lesson.bare().replace(conflicts=(), coexists=(), outranked_by=(), flags=())


def _budget_of(lesson: Lesson) -> str:
    """The setting that limits it."""
    if lesson.shared:
        return "playbook_token_budget"
    return "standing_token_budget" if lesson.standing else "token_budget"


def _what_it_says(lesson: Lesson) -> tuple[Words, Words]:
    """The same advice for another situation is another rule."""
    return _words(lesson.do), () if lesson.standing or lesson.kind == "fact" else _words(
        lesson.when
    )


def _words(text: str) -> Words:
    return tuple(text.casefold().rstrip(".! ").split())


def _wholes_first(ranked: Sequence[Contender]) -> list[Contender]:
    """Move a lesson that replaces others to just before the best of them."""
    wholes = [each for each in ranked if each.match.lesson.parts]
    order: dict[str, Contender] = {}

    def place(contender: Contender, among: list[Contender]) -> None:
        lesson = contender.match.lesson
        for whole in among:
            if lesson.id in whole.match.lesson.parts:
                place(whole, [each for each in among if each is not whole])
        order.setdefault(lesson.id, contender)

    for contender in ranked:
        place(contender, wholes)
    return list(order.values())
