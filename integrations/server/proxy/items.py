"""The Responses API's items: what they say, and what of them may be shown or sent back."""

from collections.abc import Iterable, Sequence

from featuregap_rag.text.prompts.history import text_of

from ...evidence import Message, ToolCall, blocks, read_message
from ..bodies import Json

_CALLS = ("function_call", "custom_tool_call")
# The client runs these, and answers them in its next request.
_CLIENTS_CALLS = (
    *_CALLS,
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "mcp_approval_request",
)


def kind_of(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def messages_of(items: Iterable[Json]) -> list[Message]:
    messages = []
    for item in items:
        kind = kind_of(item)
        call_id = str(item.get("call_id"))
        if kind == "message":
            messages.append(read_message(str(item.get("role")), item.get("content")))
        elif kind in _CALLS:
            arguments = item.get("arguments", item.get("input"))
            messages.append(Message("assistant", calls=[ToolCall(call_id, str(item.get("name")), arguments)]))
        elif kind.endswith("_call_output"):
            messages.append(read_message("tool", item.get("output"), call_id=call_id))
        elif kind == "compaction":
            messages.append(Message("summary"))
        elif passages := blocks.provider_passages(item):
            messages.append(Message("assistant", passages=passages))
    return messages


def answering(output: Sequence[Json]) -> list[int]:
    """Return the indexes of the messages that are the answer. Commentary is that only where there is no other."""
    messages = [index for index, item in enumerate(output) if kind_of(item) == "message"]
    return [index for index in messages if not blocks.is_commentary(output[index])] or messages


def parts_of(item: Json, kind: str) -> list[Json]:
    return [dict(part) for part in blocks.blocks_of(item.get("content")) if part.get("type") == kind]


def text_in(item: Json) -> str:
    return "".join(text_of(block) for block in blocks.blocks_of(item.get("content")) if blocks.is_text(block))


def calls_tools(output: Iterable[Json]) -> bool:
    return any(kind_of(item) in _CLIENTS_CALLS for item in output)


def message_saying(item: Json, text: str, is_refusal: bool = False) -> Json:
    """Return a message in the place of this one, with nothing of it but its id and phase."""
    part: Json = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    if is_refusal:
        part = {"type": "refusal", "refusal": text}
    phase = {"phase": item["phase"]} if item.get("phase") else {}
    return {
        "id": item.get("id"),
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    } | phase


def blanked(item: Json) -> Json:
    """Return a reasoning item without its readable text, and any other item as it is."""
    if kind_of(item) != "reasoning":
        return item
    return {name: value for name, value in item.items() if name != "content"} | {"summary": []}


def to_send_back(output: Sequence[Json]) -> list[list[Json]]:
    """Return what may be sent in the place of each shown item of a response that the upstream must forget.

    Their ids would name what is gone. Reasoning is kept only where a provider needs it back with a call's result.
    """
    needs_reasoning = calls_tools(output)
    replacements = []
    for item in output:
        kind = kind_of(item)
        replacement = []
        if kind == "message":
            text = text_in(item) or "".join(part.get("refusal", "") for part in parts_of(item, "refusal"))
            replacement = [{"role": "assistant", "content": text}] if text else []
        elif kind in _CALLS:
            replacement = [{name: value for name, value in item.items() if name != "id"}]
        elif kind in _CLIENTS_CALLS or (
            kind == "reasoning" and needs_reasoning and (item.get("encrypted_content") or item.get("content"))
        ):
            replacement = [item]
        replacements.append(replacement)
    return replacements
