"""Noticing a graph whose recalled lessons reach no model."""

from reflexio_langgraph.nodes.live import LiveRun


class Undelivered:
    """One graph's watch. Each loss is counted, and the first is logged."""

    def __init__(self) -> None:
        self._has_delivered = False
        self._has_warned = False

    def check(self, live: LiveRun) -> None:
        recall = live.recollection.recall
        if live.caller.dry_run:
            return
        if live.delivery.reached_a_model:
            self._has_delivered = True
            return
        # A graph that is wired rightly may still answer some turns without a model.
        if not (recall and recall.lessons) or (self._has_delivered and not live.trail.seen):
            return
        if self._has_warned:
            live.ctx.counters.add(live.ctx.ledger.layout, "faults.undelivered")
            return
        self._has_warned = True
        live.ctx.fault(
            "undelivered",
            f"{len(recall.lessons)} recalled lesson(s) reached no model. Call "
            "with_lessons(messages) in the node that calls it, or pass inject_into or task to "
            "wrap. A node with a cache_policy never gets lessons. This is logged once a graph.",
        )
