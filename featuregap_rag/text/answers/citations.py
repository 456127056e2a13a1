"""How answers point to passages. A bare marker is syntax; a citation with words of its own is read like any text."""

import re

from .excerpt import Excerpt

#: What a numbered passage is called.
PASSAGE = (
    r"(?:sources?|doc(?:ument)?s?|passages?|context|chunks?|excerpts?|snippets?|refs?|references?"
    r"|(?<=[\[(])(?:nodes?|results?)"
    r"|quellen?|dokument|fuentes?|documento|pasaje|источнике?|документе?|фрагменте?|来源|文档|段落|资料)"
)
_NUMBERS = r"\d{1,3}(?:\s?(?:[,;&–、-]|and)\s?\^?\d{1,3}){0,20}(?!\d)"
_PREFIX = r"(?:[\^#]|cite: ?|[SD](?=\d))?"
_NAMED = rf"(?<![a-z]){PASSAGE}[ _#:-]{{0,2}}"
_RAISED = r"(?:(?<=[.,;!?。])|(?<=[a-z]{4}))(?P<raised>[⁰¹²³⁴-⁹]+)"

#: The numbers of passages, in a marker or in a sentence, as the group `bare`, `named` or `raised`.
POINTER = re.compile(
    rf"(?:[\[【]\[?{_PREFIX}|<(?:sup|cite|ref)>)(?P<bare>{_NUMBERS})(?=[\]】†<]|:\d|, pp?\.)"
    rf"|{_NAMED}(?P<named>{_NUMBERS})|{_RAISED}",
    re.IGNORECASE,
)
#: The number that a passage carries. A line such as "[3] Smith, 2001" inside it is its own bibliography.
OWN_NUMBER = re.compile(
    rf"(?:\A\W?\[(?=\d+\])|^\W{{0,4}}{PASSAGE}(?: (?:id|index)=|[ _#])\W?)(\d{{1,3}})\b", re.IGNORECASE | re.MULTILINE
)
#: Such as "p. 12" and "section 4.2".
LOCATOR = re.compile(
    rf"(?:(?<![a-z])(?:{PASSAGE}|pages?|pp?|sec(?:tion)?|ch(?:apter)?|seite|página|стр)\.?[ _#:=-]{{0,3}}|§ ?)"
    rf"{_NUMBERS}(?:\.\d+)*|第\s?\d+\s?[页段条节]",
    re.IGNORECASE,
)
ADDRESS = re.compile(
    r"\b(?:https?://|www\.|doi:)[^\s<>)\]]+"
    r"|(?<![\w./-])[\w./-]{1,120}\.(?:pdf|docx?|html?|md|rst|txt|csv|xlsx?|pptx?|json|xml)\b(?:#[\w=-]+)?",
    re.IGNORECASE,
)

_BRACKETED = rf"[\[【]\[?{_PREFIX}(?!0, ?\d){_NUMBERS}\]?[\]】]"
_MARKERS = (
    rf"(?<!\bis )(?<!\bare )(?<!= )(?<!returns ){_BRACKETED}",  # after those words, it is a value
    rf"\((?:{_BRACKETED},? ?){{1,20}}\)",
    rf"[\[(【（](?:{_NAMED}{_NUMBERS}[,;]? ?){{1,20}}[\])】）]",
    r"\[\^[\w-]{1,30}\]|【[\d:]{1,9}†source】",
    _RAISED,
    r"(?<![\dm])<sup>\[?[\d, ]{1,9}\]?</sup>",
    r"\\cite\w?\{[^{}\s]{0,80}\}|\ue200[^\ue201]{0,80}\ue201|<(?:cite|ref|source|citation)\b[^<>]{0,120}/>",
    r":contentReference\[\w+:\d+\]\{index=\d+\}|cite(?:turn\d+[a-z]+\d+)+|</?co: ?[\d,]+>",
)
_CODE_OR_MARKER = re.compile(rf"(?P<code>`[^`]*`)| ?(?:{'|'.join(_MARKERS)})", re.IGNORECASE)
_SHORTEST_VALUE = re.compile(r"\[\d{3}\]")  # few apps number a hundred passages


def without_markers(text: Excerpt) -> Excerpt:
    """Return the text without `[1]`, `(Source 2)` and their like. In code these are indices, and stay."""
    matches = _CODE_OR_MARKER.finditer(text.text)
    return text.without(match.span() for match in matches if not (match["code"] or _SHORTEST_VALUE.search(match[0])))
