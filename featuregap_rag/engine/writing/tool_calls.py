"""Reads tool calls out of a reply, in the markup of the model that wrote it."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...text.prompts.prompt import Message

ToolCall = dict[str, Any]
_Schemas = Mapping[str, Mapping[str, Any]]  # each tool's parameters, by its name
#: Where each match starts and ends in the text, and the calls in it.
_Found = Iterator[tuple[int, int, list[ToolCall]]]

#: Every markup begins with one of these, so the text before the first can be streamed.
CALL_SIGN = re.compile(r"[<\[{`]| to=")

_UNREADABLE = (ValueError, SyntaxError, TypeError, AttributeError, RecursionError)
_NAME = r"(?P<name>[\w.-]+)"
_WRAPPING = re.compile(
    r"</?(?:[\w｜]+[: ])?(?:tool_calls?|function_calls|calls)>|<｜tool▁call[\w▁]+｜>|\[TOOL_CALLS\]|```(?:json)?"
    r"|(?:<\|start\|>assistant)?<\|channel\|>\w+<\|message\|>|<\|start\|>assistant|\bto=[\w.-]+<\|message\|>"
)
_EMPTIED_LIST = re.compile(r"\[[\s,]*\]\s*$")
# A name, followed by the arguments as JSON.
_HEADS = (
    rf"\[TOOL_CALLS\]{_NAME}(?:\[CALL_ID\]\w+)?\[ARGS\]",  # Mistral
    rf"(?:<\|channel\|>\w+)? to=functions\.{_NAME}[^{{]{{0,80}}?<\|message\|>",  # gpt-oss
    rf"<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?{_NAME}(?:<｜tool▁sep｜>|\s*```json)",  # DeepSeek
)
# A call, and within its body an argument.
_TAGGED = (
    (rf"<function={_NAME}>(?P<body>.*?)</function>", r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>"),  # Qwen3.5
    (  # GLM
        rf"<tool_call>{_NAME}\s*(?P<body>(?:<arg_key>.*?)?)</tool_call>",
        r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>",
    ),
    (  # DeepSeek V4, MiniMax, Muse
        rf'<(?P<tag>[^<>/]{{0,9}}invoke) name="{_NAME}">(?P<body>.*?)</(?P=tag)>',
        r'parameter name="([^"]+)"[^>]*>(.*?)</[^<>]{0,9}parameter>',
    ),
)
_GEMMA = rf"<\|tool_call>call:{_NAME}(?P<body>.*?)<tool_call\|>"
_PYTHON = r"<\|tool_call_start\|>(.*?)<\|tool_call_end\|>|<function_calls>(.*?)</function_calls>"  # LFM2, OLMo 3


def read_tool_calls(
    tokenizer: Any, prompt: Sequence[int], reply: Sequence[int], tools: Sequence[Message]
) -> tuple[str, list[ToolCall]]:
    """Return the text beside the calls to these tools, and the calls.

    A tokenizer that describes its own markup is tried first.
    """
    schemas = _schemas_of(tools)
    if getattr(tokenizer, "response_template", None):
        with suppress(KeyError, *_UNREADABLE):
            message = tokenizer.parse_response(list(reply), prefix=list(prompt), tools=list(tools))
            functions = [call.get("function", call) for call in message["tool_calls"]]
            calls = [_call(function["name"], function.get("arguments", {})) for function in functions]
            if _are_known(calls, schemas):
                return (message.get("content") or "").strip(), calls
    written = tokenizer.backend_tokenizer.decode(list(reply), skip_special_tokens=False)
    text, calls = _split(written, schemas)
    if calls:
        for token in tokenizer.added_tokens_decoder.values():
            if token.special:
                text = text.replace(token.content, "")
    if not text.strip(" \n[],;"):  # only the punctuation of a list of calls is left
        return "", calls
    return text.strip(), calls


def _schemas_of(tools: Sequence[Message]) -> _Schemas:
    schemas = {}
    for tool in tools:
        function = tool.get("function", tool)
        parameters = function.get("parameters") or {}
        schemas[str(function.get("name"))] = parameters.get("properties") or {}
    return schemas


def _split(text: str, schemas: _Schemas) -> tuple[str, list[ToolCall]]:
    """Return the text beside the calls, and the calls, as the first reader that finds any sees them."""
    for reader in _READERS:
        calls: list[ToolCall] = []
        beside = ""
        position = 0
        for start, end, found in reader(text, schemas):
            if start >= position and _are_known(found, schemas):
                calls += found
                beside += text[position:start]
                position = end
        if calls:
            beside = _WRAPPING.sub("", beside + text[position:])
            return _EMPTIED_LIST.sub("", beside), calls
    return text, []


def _call(name: Any, arguments: Any) -> ToolCall:
    if isinstance(arguments, str):
        arguments = _value(arguments)
    return {"name": name, "arguments": arguments}


def _are_known(calls: list[ToolCall], schemas: _Schemas) -> bool:
    """Return whether there are calls, and each names one of the tools and has named arguments."""
    return bool(calls) and all(str(call["name"]) in schemas and isinstance(call["arguments"], dict) for call in calls)


def _value(text: str, schema: Any = None) -> Any:
    """Return the JSON or Python value that the text spells, or else the text.

    Tags do not quote strings, so only the tool's schema tells 7 from "7".
    """
    if isinstance(schema, dict) and "string" in str([schema.get("type"), schema.get("anyOf")]):
        return text
    for parse in (json.loads, ast.literal_eval):
        with suppress(*_UNREADABLE):
            value = parse(text.strip())
            return json.loads(json.dumps(value))  # so that it holds only JSON's types
    return text


def _json_at(text: str, start: int) -> tuple[Any, int]:
    """Return the JSON value that begins at `start`, or None, and the position at which to read on."""
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except _UNREADABLE:
        return None, start + 1


def _after_heads(text: str, _schemas: _Schemas) -> _Found:
    """Find calls that are a name in one of `_HEADS`, followed by JSON."""
    for head in _HEADS:
        for match in re.finditer(head + r"\s*", text):
            arguments, end = _json_at(text, match.end())
            yield match.start(), end, [_call(match["name"], arguments)]


def _in_tags(text: str, schemas: _Schemas) -> _Found:
    """Find calls that have a tag for each argument, or one JSON body for all of them."""
    for call_pattern, argument_pattern in _TAGGED:
        for match in re.finditer(call_pattern, text, re.DOTALL):
            schema = schemas.get(match["name"], {})
            pairs = re.findall(argument_pattern, match["body"], re.DOTALL)
            arguments: Any = match["body"].strip() or {}
            if pairs:
                arguments = {key: _value(value, schema.get(key)) for key, value in pairs}
            yield match.start(), match.end(), [_call(match["name"], arguments)]


def _as_gemma(text: str, _schemas: _Schemas) -> _Found:
    """Find calls in Gemma's JSON, which has bare keys and a token for a quotation mark."""
    for match in re.finditer(_GEMMA, text, re.DOTALL):
        body = ""
        for index, piece in enumerate(match["body"].split('<|"|>')):
            is_string = index % 2 == 1
            if is_string:
                body += json.dumps(piece)
            else:
                body += re.sub(r"([\w.-]+)\s*:", r'"\1":', piece)
        yield match.start(), match.end(), [_call(match["name"], body)]


def _as_python(text: str, _schemas: _Schemas) -> _Found:
    """Find calls that are written as Python."""
    for match in re.finditer(_PYTHON, text, re.DOTALL):
        with suppress(*_UNREADABLE):
            yield match.start(), match.end(), _python_calls(match[1] or match[2])


def _python_calls(code: str) -> list[ToolCall]:
    """Return the calls in the code, where a line is a call or a list of them; none if any argument lacks a name."""
    lines: list[Any] = ast.parse(code.strip()).body
    calls = []
    for line in lines:
        for node in getattr(line.value, "elts", [line.value]):
            if node.args:
                return []
            arguments = {keyword.arg: _value(ast.unparse(keyword.value)) for keyword in node.keywords}
            calls.append(_call(ast.unparse(node.func), arguments))
    return calls


def _as_json(text: str, _schemas: _Schemas) -> _Found:
    """Find JSON objects with a tool's name. Llama, Granite and Qwen all write one, each in its own wrapping."""
    start = text.find("{")
    while start >= 0:
        value, end = _json_at(text, start)
        if value:
            name = value.get("name")
            arguments = value.get("arguments", value.get("parameters", value.get("args")))
            before = text[:start].removesuffix(f"{name}<|content_invoke_tool_json|>")  # Inkling says the name twice
            yield len(before), end, [_call(name, arguments)]
        start = text.find("{", end)


_READERS: tuple[Callable[[str, _Schemas], _Found], ...] = (_after_heads, _in_tags, _as_gemma, _as_python, _as_json)
