"""What a coding agent's harness writes in the user's turn. It must not pass for their words."""

import re
from collections.abc import Iterable, Iterator

from reflexio_langgraph.records import Message

_TAGS = (
    r"local-command-\w+|command-(?:name|message|args)|system-reminder|task-notification"
    r"|bash-(?:input|stdout|stderr)|ide_\w+|[\w-]+-hook|teammate-message|environment_context"
    r"|user_instructions|user_shell_command|turn_aborted|subagent_notification|skill"
)
_INTERRUPTED = r"\[Request interrupted by user[^\]\n]*\]"
_MARKUP = re.compile(
    rf"^[ \t]*(?:<({_TAGS})(?: [^>\n]*)?>.*?(?:</\1>|\Z)|{_INTERRUPTED}"
    r"|\# AGENTS\.md instructions .*?(?:</INSTRUCTIONS>|\Z))",
    re.DOTALL | re.MULTILINE,
)
_STOPPED = re.compile(rf"{_INTERRUPTED}|<turn_aborted>")
_REJECTED = re.compile(r"The user (?:doesn't want to (?:proceed|take)|rejected)")
_THEIR_REASON = re.compile(r"(?:the user said|reason for the rejection):\s*(.*)", re.DOTALL)


def without_harness(messages: Iterable[Message]) -> Iterator[Message]:
    """Markup becomes a system message. What the user says on stopping the agent corrects it."""
    has_stopped = False
    for message in messages:
        if message.role == "tool" and message.is_error and _is_rejection(message.content):
            yield message.replace(is_error=False, corrects=True)
            reason = _THEIR_REASON.search(message.content)
            has_stopped = reason is None
            if reason:
                said = reason[1].partition("\n\nNote: ")[0].strip()
                yield Message(role="user", content=said, corrects=True)
        elif message.role == "user":
            written = "\n".join(each[0].strip() for each in _MARKUP.finditer(message.content))
            typed = _MARKUP.sub("", message.content).strip() if written else message.content
            has_stopped |= bool(_STOPPED.search(written))
            if written:
                yield Message(role="system", content=written)
            if typed:
                yield message.replace(content=typed, corrects=message.corrects or has_stopped)
                has_stopped = False
        else:
            yield message


def _is_rejection(result: str) -> bool:
    return bool(_REJECTED.match(result) or _STOPPED.match(result))
