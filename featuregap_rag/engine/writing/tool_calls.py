"""Reads tool calls out of a reply, in the markup of the model that wrote it."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...text.prompt import Message

ToolCall = dict[str, Any]
_Schemas = Mapping[str, Mapping[str, Any]]  # each tool's parameters, by its name
_Found = Iterator[tuple[int, int, list[ToolCall]]]

#: Every markup begins with one of these, so the text before the first can be streamed.
CALL_SIGN = re.compile(r"[<\[{`]| to=")

_UNREADABLE = (ValueError, SyntaxError, TypeError, AttributeError, RecursionError)
_NAME = r"(?P<name>[\w.-]+)"
_WRAPPING = re.compile(
    r"</?(?:[\w｜]+[: ])?(?:tool_calls?|function_calls|calls)>|<｜tool▁call[\w▁]+｜>|\[TOOL_CALLS\]|```(?:json)?"
    r"|(?:<\|start\|>assistant)?<\|channel\|>\w+<\|message\|>|<\|start\|>assistant|\bto=[\w.-]+<\|message\|>"
)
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
    """The text beside the calls to these tools, and the calls. A tokenizer that describes its markup is believed."""
    functions = [tool.get("function", tool) for tool in tools]
    schemas = {str(each.get("name")): (each.get("parameters") or {}).get("properties") or {} for each in functions}
    if getattr(tokenizer, "response_template", None):
        with suppress(KeyError, *_UNREADABLE):
            message = tokenizer.parse_response(list(reply), prefix=list(prompt), tools=list(tools))
            stated = (call.get("function", call) for call in message["tool_calls"])
            calls = [_call(each["name"], each.get("arguments", {})) for each in stated]
            if _are_known(calls, schemas):
                return (message.get("content") or "").strip(), calls
    text, calls = _split(tokenizer.backend_tokenizer.decode(list(reply), skip_special_tokens=False), schemas)
    for token in tokenizer.added_tokens_decoder.values() if calls else ():
        text = text.replace(token.content, "") if token.special else text
    return text.strip() if text.strip(" \n[],;") else "", calls


def _split(text: str, schemas: _Schemas) -> tuple[str, list[ToolCall]]:
    for reader in _READERS:
        calls: list[ToolCall] = []
        rest, position = "", 0
        for start, end, found in reader(text, schemas):
            if start >= position and _are_known(found, schemas):
                calls, rest, position = calls + found, rest + text[position:start], end
        if calls:
            return re.sub(r"\[[\s,]*\]\s*$", "", _WRAPPING.sub("", rest + text[position:])), calls
    return text, []


def _call(name: Any, arguments: Any) -> ToolCall:
    return {"name": name, "arguments": _value(arguments) if isinstance(arguments, str) else arguments}


def _are_known(calls: list[ToolCall], schemas: _Schemas) -> bool:
    return bool(calls) and all(str(call["name"]) in schemas and isinstance(call["arguments"], dict) for call in calls)


def _value(text: str, schema: Any = None) -> Any:
    """Tags do not quote strings, so only the tool's schema tells 7 from "7"."""
    if not (isinstance(schema, dict) and "string" in str([schema.get("type"), schema.get("anyOf")])):
        for parse in (json.loads, ast.literal_eval):
            with suppress(*_UNREADABLE):
                return json.loads(json.dumps(parse(text.strip())))
    return text


def _json_at(text: str, start: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except _UNREADABLE:
        return None, start + 1


def _after_heads(text: str, _schemas: _Schemas) -> _Found:
    for head in _HEADS:
        for match in re.finditer(head + r"\s*", text):
            arguments, end = _json_at(text, match.end())
            yield match.start(), end, [_call(match["name"], arguments)]


def _in_tags(text: str, schemas: _Schemas) -> _Found:
    for call, argument in _TAGGED:
        for match in re.finditer(call, text, re.DOTALL):
            schema, pairs = schemas.get(match["name"], {}), re.findall(argument, match["body"], re.DOTALL)
            arguments = {key: _value(value, schema.get(key)) for key, value in pairs}
            yield *match.span(), [_call(match["name"], arguments if pairs else match["body"].strip() or {})]


def _as_gemma(text: str, _schemas: _Schemas) -> _Found:
    """JSON with bare keys, and a token for a quotation mark."""
    for match in re.finditer(_GEMMA, text, re.DOTALL):
        pieces = enumerate(match["body"].split('<|"|>'))
        body = (json.dumps(each) if at % 2 else re.sub(r"([\w.-]+)\s*:", r'"\1":', each) for at, each in pieces)
        yield *match.span(), [_call(match["name"], "".join(body))]


def _as_python(text: str, _schemas: _Schemas) -> _Found:
    for match in re.finditer(_PYTHON, text, re.DOTALL):
        with suppress(*_UNREADABLE):
            lines: list[Any] = ast.parse((match[1] or match[2]).strip()).body
            nodes = [node for line in lines for node in getattr(line.value, "elts", [line.value])]
            calls = [
                _call(ast.unparse(node.func), {each.arg: _value(ast.unparse(each.value)) for each in node.keywords})
                for node in nodes
            ]
            yield *match.span(), [] if any(node.args for node in nodes) else calls


def _as_json(text: str, _schemas: _Schemas) -> _Found:
    """Llama, Granite and Qwen wrap a call differently, but each writes an object with the tool's name."""
    end = 0
    while (start := text.find("{", end)) >= 0:
        value, end = _json_at(text, start)
        if value:
            arguments = value.get("arguments", value.get("parameters", value.get("args")))
            named = f"{value.get('name')}<|content_invoke_tool_json|>"  # Inkling says the name twice
            yield len(text[:start].removesuffix(named)), end, [_call(value.get("name"), arguments)]


_READERS: tuple[Callable[[str, _Schemas], _Found], ...] = (_after_heads, _in_tags, _as_gemma, _as_python, _as_json)
