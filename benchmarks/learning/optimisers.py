"""The arms that improve a prompt for everyone from checked attempts: LangMem, GEPA and ours.

Each has a `coach`, the proxy of the model that writes the advice. The peers are the real packages,
and are imported only when their cells run.
"""

import logging

from langchain_core.messages import HumanMessage, SystemMessage
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.learning.arms import Cold, Nearest, chat_model, embedder
from benchmarks.learning.proxy import PATIENCE
from reflexio_langgraph import Reflexio, Settings, Verdict, with_lessons

log = logging.getLogger(__name__)

SMALL_WINDOW = 16_384  # As the agent's own model is served.


class NearestAttempts(Nearest):
    """Anyone's three nearest attempts, with their verdicts."""

    def recall(self, task):
        return [hit.key for hit in self.store.search(("user",), query=task.request, limit=3)]


class Optimiser(Cold):
    def __init__(self, family, proxy, coach):
        super().__init__(family, proxy)
        self.family, self.proxy, self.coach, self.attempts = family, proxy, coach, []

    def learn(self, conversation):
        self.attempts.append(conversation)

    def finish(self):
        try:
            self.optimise()
        except Exception:
            log.exception("%s could not optimise the prompt.", type(self).__name__)
            self.faults += 1

    def check(self, request, messages):
        """Whether an answer to a practice question passes, and the checker's reason."""
        task = next(each for each in self.family.practice if each.request == request)
        complaint = self.family.feedback(task, messages).complaint
        return complaint is None, complaint or "Correct."


class LangMemPrompt(Optimiser):
    """`create_prompt_optimizer`, of the default kind, with one step of reflection."""

    def optimise(self):
        from langmem import create_prompt_optimizer

        is_small = self.coach is self.proxy
        model = chat_model(self.coach, self.coach.forcing_url if is_small else None)
        steps = {"min_reflection_steps": 0, "max_reflection_steps": 1}
        judged = [(each.messages, each.complaint or "Correct.") for each in self.attempts]
        optimiser = create_prompt_optimizer(model, config=steps)
        self.system = optimiser.invoke({"trajectories": judged, "prompt": self.system})


class Gepa(Optimiser):
    """`gepa.optimize`. Each proposal reflects on half of the questions; the others validate it."""

    def optimise(self):
        import gepa
        from gepa.adapters.default_adapter.default_adapter import EvaluationResult
        from gepa.utils import MaxCandidateProposalsStopper

        def answer(messages):
            return self.run(messages[0]["content"], messages[1]["content"], "user")[-1].text

        def evaluate(example, reply):
            passed, reason = self.check(example["input"], [HumanMessage(reply)])
            return EvaluationResult(float(passed), reason)

        examples = [{"input": task.request} for task in self.family.practice]
        half = len(examples) // 2
        result = gepa.optimize(
            {"system": self.system},
            examples[:half],
            examples[half:],
            task_lm=answer,
            evaluator=evaluate,
            reflection_lm=lambda prompt: chat_model(self.coach).invoke(prompt).text,
            reflection_minibatch_size=half,
            stop_callbacks=MaxCandidateProposalsStopper(self.family.rounds),
        )
        self.system = result.best_candidate["system"]


class Improve(Optimiser):
    """`memory.improve`. Its candidates are approved if it reports a gain."""

    playbook_tokens = 600

    def __init__(self, family, proxy, coach):
        super().__init__(family, proxy, coach)
        window = {"model_window": SMALL_WINDOW} if coach is proxy else {}
        settings = Settings(
            recall_deadline=60,
            model_timeout=PATIENCE,
            playbook_token_budget=self.playbook_tokens,
            **window,
        )
        model = {"coach": f"openai:{coach.model}@{coach.url}"}
        self.memory = Reflexio(":memory:", model=model, embedder=embedder(), settings=settings)
        agent = _cacheable(chat_model(proxy, max_tokens=family.max_tokens))
        self.graph = self.memory.wrap(agent, inject_into=())

    def optimise(self):
        def evaluator(run, example):
            passed, reason = self.check(run.request, run.output["messages"])
            return Verdict(passed=passed, reason=reason)

        system = ("system", self.system)
        inputs = ({"messages": [system, ("user", task.request)]} for task in self.family.practice)
        examples = [{"inputs": each} for each in inputs]
        found = self.memory.improve(
            self.graph, examples, evaluator=evaluator, rounds=self.family.rounds, concurrency=1
        )
        log.warning("%s", found)
        if found.helped:
            self.memory.review.approve_all(found.candidate_ids, by="benchmark")

    def close(self):
        self.memory.close()


class ImproveAtLength(Improve):
    """With the playbook's default budget, since nothing limits a peer's prompt."""

    playbook_tokens = Settings().playbook_token_budget


def _cacheable(model):
    """A graph that moves its lessons from after the question to the system prompt.

    The peers' advice is there too, and a server on two cores then reads it only once.
    """

    def answer(state):
        system, question = state["messages"]
        block = with_lessons(question.text).removeprefix(question.text).rpartition("\n\n")[0]
        return {"messages": [model.invoke([SystemMessage(system.text + block), question])]}

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
