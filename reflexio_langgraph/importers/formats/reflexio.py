"""The interactions that Reflexio's clients publish, and that its database keeps."""

from collections.abc import Iterator
from typing import Any

from reflexio_langgraph.importers.fields import members, parsed
from reflexio_langgraph.importers.formats.chats import context_of, conversation, listed
from reflexio_langgraph.importers.found import Conversation
from reflexio_langgraph.importers.turns import read_turns
from reflexio_langgraph.text.names import Fields, first, fold

INTERACTIONS = ("interactions", "interaction_data_list")


def read_interactions(place: str, fields: Fields) -> Conversation | None:
    name = next((name for name in INTERACTIONS if name in fields), None)
    if name is None:
        return None
    given = listed(name, fields[name])
    turns = [turn for each in given for turn in (_turns(fold(each)) if fold(each) else [each])]
    about = {"at": fold(given[0]).get("created_at") if given else None} | context_of(fields)
    found = conversation(place, read_turns(turns), about, "Reflexio")
    has_shadow = any(each.get("shadow_content") for each in members(given))
    return found.without("shadow_content") if has_shadow else found


def _turns(interaction: Fields) -> Iterator[Fields]:
    """Its tools ran before its reply. Those that left no result stay on the reply itself."""
    unanswered = []
    for call, result in map(_use, members(parsed(interaction.get("tools_used")))):
        if result:
            yield from ({"role": "assistant", "tool_calls": [call]}, result)
        else:
            unanswered.append(call)
    action = interaction.get("user_action")
    if action not in (None, "", "none"):  # A description of what they did, and not their words.
        described = interaction.get("user_action_description") or ""
        yield {"role": "system", "content": f"The user's action ({action}): {described}"}
    has_image = first(interaction, "interacted_image_url", "image_encoding")
    content = first(interaction, "content", "text", "message") or ("[image]" if has_image else "")
    if content or unanswered or first(interaction, "expert_content", "tool_calls"):
        role = first(interaction, "role", "from", "speaker", "sender", "author", "type") or "user"
        yield interaction | {"role": role, "content": content, "tools_used": unanswered}


def _use(use: Fields) -> tuple[Fields, Fields | None]:
    """`tool_data` is free-form: often `input` and `output`, sometimes the bare arguments."""
    data: Any = use.get("tool_data")
    parts = fold(data)
    if not parts.keys() & {"input", "output"}:
        return use, None
    call = {"name": first(use, "tool_name", "name"), "args": parts.get("input")}
    status = str(first(use, "status") or first(parts, "status")).lower()
    has_failed = status in ("error", "failed", "failure") or bool(first(parts, "error", "is_error"))
    output = first(parts, "output", "error")
    if output is None and not has_failed:
        return call, None
    return call, {"role": "tool", "name": call["name"], "content": output, "is_error": has_failed}
