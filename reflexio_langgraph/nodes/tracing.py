"""Show tracers which lessons a run was given, as a retriever's run beside the model call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from langchain_core.callbacks import BaseCallbackManager, CallbackManager

from reflexio_langgraph.concurrency import Call, Flow
from reflexio_langgraph.nodes.internals import OwnHandler
from reflexio_langgraph.nodes.run import LiveRun
from reflexio_langgraph.records import Attachment

if TYPE_CHECKING:
    from langchain_core.documents import Document

_NAME = "reflexio_lessons"


def trace(
    live: LiveRun, attachments: Sequence[Attachment], parent: BaseCallbackManager
) -> Flow[None]:
    """Report a prompt's lessons, unless the run's earlier prompts had the same."""
    # A handler that can tap output feeds one of the graph's streams, which must not change.
    tracers = [
        each
        for each in parent.inheritable_handlers
        if not isinstance(each, OwnHandler) and not hasattr(each, "tap_output_iter")
    ]
    texts = {each.text for each in attachments}
    if not tracers or texts <= live.traced:
        return
    live.traced |= texts
    metadata = {**parent.inheritable_metadata, "reflexio_run_id": live.id}
    manager = CallbackManager(tracers, parent_run_id=parent.parent_run_id, metadata=metadata)
    documents = _documents(attachments)
    yield Call(lambda: manager.on_retriever_start(None, "", name=_NAME).on_retriever_end(documents))


def _documents(attachments: Sequence[Attachment]) -> "list[Document]":
    from langchain_core.documents import Document

    shown: dict[str, Document] = {}
    for attachment in attachments:
        for given in attachment.given:
            shown.pop(given.lesson_id, None)
            if said := attachment.said.get(given.lesson_id):
                about = {"when": said[0], "version": given.version, "agent": given.agent}
                metadata = {"lesson_id": given.lesson_id, **about}
                shown[given.lesson_id] = Document(said[1], id=given.lesson_id, metadata=metadata)
    return list(shown.values())
