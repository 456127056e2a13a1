"""A list or an object as JSON, Python or NumPy wrote it into one cell. Nothing is run."""

import ast
import json
import re
import warnings
from typing import Any

from .records import TOO_DEEP, BadRow, is_too_deep

_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# A string or a closing bracket, and whether another item follows with no comma, as NumPy prints them.
_ITEM_END = re.compile(rf"""({_STRING}|[\]}})])(\s*+(?=['"\[{{]|\w++\())?|['"].*""", re.DOTALL)
_OPENS_A_LIST = re.compile(
    r"""\[\s*+(?:['"{\[]|\]$|(?:Document|array|list|NodeWithScore|TextNode|[A-Za-z]+Message)\()"""
)
_OPENS_AN_OBJECT = re.compile(r"""\{\s*+(?:['"]|\}$)""")


def opens_a_list(text: str) -> bool:
    return bool(_OPENS_A_LIST.match(text))


def parse(text: str) -> Any:
    """Raises `ValueError` for what is no literal."""
    try:
        try:
            value = json.loads(text, strict=False)
        except json.JSONDecodeError:
            with warnings.catch_warnings(action="ignore"):  # about backslashes that escape nothing
                value = _value(ast.parse(_ITEM_END.sub(_with_comma, text), mode="eval").body)
    except (RecursionError, MemoryError):
        raise BadRow(f"cannot be read: {TOO_DEEP}") from None
    except (SyntaxError, TypeError) as error:
        raise ValueError(text[:40]) from error
    if is_too_deep([value]):
        raise BadRow(f"cannot be read: {TOO_DEEP}")
    return value


def unpacked(value: Any, lists: bool = True) -> Any:
    """Return the object, or list, that a text holds. Anything else comes back as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if _OPENS_AN_OBJECT.match(text) or (lists and text.startswith("[")):
        try:
            return parse(text)
        except ValueError:
            pass
    return value


def _with_comma(match: re.Match[str]) -> str:
    """Python would join neighbouring strings into one."""
    if match[1] is None:  # a quote that is never closed
        return match[0]
    return match[1].replace("\r", r"\r").replace("\n", r"\n") + ("" if match[2] is None else ",")


def _value(node: ast.expr) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, values):
            return {str(_value(key)): _value(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.Call(ast.Name(name), [], keywords):  # Document(page_content=…), AIMessage(content=…)
            kind = {"type": name.removesuffix("Message").casefold()} if name.endswith("Message") else {}
            return kind | {str(keyword.arg): _value(keyword.value) for keyword in keywords}
        case ast.Call(_, [first, *_]):  # array([…], dtype=object), np.float64(0.5)
            return _value(first)
        case ast.Name("nan" | "inf"):
            return None
    return ast.literal_eval(node)
