"""`demo`: the whole loop, from one correction to an approved playbook."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reflexio_langgraph.cli import output
from reflexio_langgraph.cli.options import Options

if TYPE_CHECKING:
    from reflexio_langgraph.memory import Reflexio
    from reflexio_langgraph.records import Run

_STAND_IN = (
    "The actor is a scripted stand-in, not a model: it acts only on what is in its prompt, so it\n"
    "shows the plumbing and says nothing of learning quality. The rest is the real product."
)


def demo(
    options: Options,
    model: Annotated[
        str | None, typer.Option(help="A real model as the actor: auto, or provider:name.")
    ] = None,
) -> None:
    """Watch an agent learn from a correction, in a temporary database. Needs no key."""
    from reflexio_langgraph.cli import demo_agent
    from reflexio_langgraph.memory import Reflexio
    from reflexio_langgraph.models import Models

    actor = demo_agent.real_actor(Models(model)) if model else demo_agent.stand_in
    with tempfile.TemporaryDirectory() as folder, Reflexio(Path(folder, "demo.db")) as memory:
        show = _Show(memory, memory.wrap(demo_agent.build(actor)), quiet=options.json)
        show.line("actor", model or "stand-in", f"The actor is {model}." if model else _STAND_IN)
        _play(show, memory)
    if options.json:
        output.emit(show.lines)


def _play(show: "_Show", memory: "Reflexio") -> None:
    show.scene("1. The agent makes a mistake, and Alice corrects it")
    show.chat("alice", "Book me a flight to Oslo.", "No, always book refundable fares.")
    show.scene("2. A new thread, in other words")
    show.chat("alice", "I have to fly to Lisbon next week, get me a ticket.")
    show.scene("3. Bob is unaffected, until he and Carol make the same correction")
    show.chat("bob", "I need a flight to Madrid.", "Wrong, we only book refundable fares here.")
    show.chat("carol", "Get me a flight to Rome.", "No, you should always pick a refundable fare.")
    show.scene("4. Three users make a candidate, which nobody is given yet")
    candidates = memory.review.candidates()
    for candidate in candidates:
        show.line("candidate", candidate.do)
    show.chat("dave", "Please book a flight to Vienna.")
    show.scene("5. Past requests are run again, without it and with it")
    for candidate in candidates:
        replay = memory.review.replay(
            candidate.id, show.agent, evaluator=_books_refundable, limit=4
        )
        for each in replay.comparisons[:1]:
            show.line("request", each.request)
            show.line("without", each.without.answer)
            show.line("with", each.with_lesson.answer)
        show.line("replay", str(replay))
    show.scene("6. A person edits and approves it, and Dave gets it without a correction")
    for candidate in candidates:
        playbook = memory.review.approve(
            candidate.id,
            by="demo",
            version=candidate.version,
            when="Booking a flight",
            do="Book the refundable fare.",
        )
        show.line("playbook", f"{playbook.when}: {playbook.do}")
    show.chat("dave", "Can you find me a flight to Dublin?")


def _books_refundable(run: "Run") -> bool:
    return "refundable" in run.answer


class _Show:
    """Talks to the agent, and reports what really happened."""

    def __init__(self, memory: "Reflexio", agent: Any, *, quiet: bool) -> None:
        self._memory, self.agent, self._quiet = memory, agent, quiet
        self.lines: list[dict[str, str]] = []

    def scene(self, title: str) -> None:
        if not self._quiet:
            output.heading(title)

    def line(self, who: str, text: str, shown: str | None = None) -> None:
        self.lines.append({"who": who, "text": text})
        if not self._quiet:
            style = None if who == "agent" else "cyan" if "@" in who else "green"
            output.say(shown or f"  {who.partition('@')[0]:>9}  {text}", style=style)

    def chat(self, name: str, *turns: str) -> None:
        """One new thread."""
        user = f"{name}@example.com"
        config = {"configurable": {"thread_id": f"thread-{len(self.lines)}", "user_id": user}}
        for text in turns:
            self.line(user, text)
            answer = self.agent.invoke({"messages": [("user", text)]}, config)["messages"][-1]
            self._memory.flush()
            run = self._memory.runs(user_id=user, limit=1)[0]
            for given in run.given:
                self.line("recalled", self._memory.review.get(given.lesson_id).do)
            self.line("agent", answer.text)
            for lesson in map(self._memory.review.get, run.taught):
                self.line("learned", f"When: {lesson.when} Do: {lesson.do}")
