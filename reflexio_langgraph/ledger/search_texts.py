"""The texts by which a lesson is found. The store keeps their mean as its one vector."""

from reflexio_langgraph.records import Lesson


def search_texts(lesson: Lesson) -> list[str]:
    """The advice says much about a situation seen once, and mostly blurs one seen several times.

    So the wordings count double once there are several (benchmarks/recall_quality.py).
    A fact is about what it says, whatever was being discussed when it was said.
    """
    situation = [lesson.when, *lesson.wordings]
    advice = [lesson.do] * (3 if lesson.kind == "fact" else 1)
    return [*situation * (2 if lesson.wordings else 1), *advice]
