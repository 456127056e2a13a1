"""Tells a pointer to a source from a statement."""

import re

from .excerpt import Excerpt
from .language import STOPWORDS
from .words import WORD

_SOURCES = (
    r"sources?|references?|refs?|citations?|quellen?|fuentes?|referencias?|références?"
    r"|источники?|来源|参考(?:资料|文献)?|出处"
)
_PARTS = (
    r"doc(?:ument)?s?|passages?|context|chunks?|excerpts?|snippets?|nodes?|pages?|pp?|para(?:graph)?|sec(?:tion)?s?"
    r"|ch(?:apter)?|clause|article|table|appendix|lines?|slide|id|dokument|abschnitt|seite|documento|pasaje|página|pág"
    r"|sección|extrait|документе?|фрагменте?|раздел|стр|文档|段落|资料"
)
_NUMBERS = r"\d{1,3}(?:\.\d+)*[a-z]?(?!\d)(?:\s?(?:[,&–-]|and)\s?\d{1,3}(?!\d))*"
_LOCATOR = re.compile(
    rf"(?:(?<![a-z])(?:{_SOURCES}|{_PARTS})\.?[ _#:=-]{{0,3}}|§\s?){_NUMBERS}|第\s?\d+\s?[页段条节]", re.IGNORECASE
)
ADDRESS = re.compile(
    r"\b(?:https?://|www\.|doi:)[^\s<>)\]]+"
    r"|(?<![\w./-])[\w./-]{1,120}\.(?:pdf|docx?|html?|md|rst|txt|csv|xlsx?|pptx?|json|xml)\b(?:#[\w=-]+)?",
    re.IGNORECASE,
)
_NUMBERED = re.compile(
    r"[\^#]?\d{1,2}(?:\s?[,;–-]\s?\^?\d{1,2})*|\^[\w-]+|[A-Z]\d{1,2}|[\d:]*†.*|cite[:_ ].*|Data: [\w ]+\(\d.*"
)
_IDENTIFIER = re.compile(r"[A-Za-z]+(?:[_:/-]\w+)*[_:/-]\d+|[0-9a-f-]{8,}")
_AUTHOR_YEAR = re.compile(
    r"[A-Z][^\W\d]+(?: [A-Z][a-z]+){0,4}(?: et al\.?,?|(?: (?:&|and) [A-Z]\w+)?,) (?:19|20)\d\d[a-z]?"
)
_NAMED = re.compile(
    rf"^(?:{_SOURCES}|see|cf|(?:as )?per|from|according to|based on|siehe|ver|voir|см)\b|^来源", re.IGNORECASE
)
_WORK = re.compile(r"\b(?:handbook|manual|guide|faq|documentation|knowledge base|help cent(?:er|re))\b", re.IGNORECASE)
_BRACKET = re.compile(
    r" ?(?:\[\[?(?P<square>[^\[\]\n]{1,160})\]\]?|【(?P<lens>[^【】\n]{1,160})】"
    r"|\((?:\[\d\d?\],? ?)+\)|[(（](?P<round>[^()（）\n]{1,160})[)）])"
)
_MARK = re.compile(
    r"(?<=[.,;!?。])[⁰¹²³⁴-⁹]+|(?<=[a-z]{4})[⁰¹²³⁴-⁹]+|<sup>\[?[\d, ]{1,9}\]?</sup>(?<![\dm]<sup>\d</sup>)"
    r"| ?\\cite\w?\{[^{}]{0,80}\}| ?\ue200[^\ue201]{0,80}\ue201| ?<(?:cite|ref|source|citation)\b[^<>]{0,120}/>"
    r"| ?:contentReference\[\w+:\d+\]\{index=\d+\}| ?cite(?:turn\d+[a-z]+\d+)+|</?co: ?[\d,]+>"
    r"| ?<(cite|ref|source|citation)>[\w.:/-]{1,60}</\1>"
)
_TAKES_A_VALUE = re.compile(r"(?:\b(?:is|are|was|were|be|to|returns)|=) ?$")
_STATEMENT = re.compile(
    r"\b(?:is|are|was|were|has|have|had|will|must|can|should|not|says|ist|sind|wurde|es|son|fue|est|sont)\b"
    r"|[$€£¥]\s?\d|\d\s?[%€]|(?<![\w.])\d+ (?!and\b|of\b)[a-zа-я]{2}"
)
_NUMBER_AFTER_WORD = re.compile(r"\b([a-z]+) \d")
_MOST_PLAIN_WORDS, _LONGEST_CODE = 5, 200

#: The title of a list of sources, alone or before its first entry.
SOURCE_TITLE = re.compile(
    rf"\W{{0,4}}(?:(?:cited|data|used \d+) )?(?P<name>{_SOURCES}|see also|further reading|learn more|read more"
    r"|works cited|bibliography|(?:documents|files)(?= (?:used|cited|consulted))|footnotes"
    r"|(?:retrieved|relevant|related|source|supporting) (?:documents|articles|links))"
    r"(?:\(s\)| \(\d+\))?(?: (?:used|cited|consulted|documents?))?\s?(?:[:：·]|$)",
    re.IGNORECASE,
)


#: Such as "Passage 2 says that", at the start of a sentence.
ATTRIBUTION = re.compile(
    rf"^(?:the )?(?:(?:provided|given|retrieved) )?(?:{_SOURCES}|{_PARTS}|text|documentation)(?: {_NUMBERS})?"
    r"(?: provided)? (?:also |clearly )?(?:say|state|mention|note|indicate|explain|confirm|show)s? that (?=\S)",
    re.IGNORECASE,
)


def could_be_reference(text: str) -> bool:
    """False if it reads like a statement, whatever it stands in."""
    rest = _LOCATOR.sub("", ADDRESS.sub("", re.sub(r"^\W*\d{1,2}\W", "", text)))
    plain_words = sum(word.islower() and word not in STOPWORDS for word in WORD.findall(rest))
    gives_a_number = any(word in STOPWORDS for word in _NUMBER_AFTER_WORD.findall(rest))
    return not (_STATEMENT.search(rest) or gives_a_number or plain_words > _MOST_PLAIN_WORDS)


def is_reference(text: str) -> bool:
    """It names a source, and states nothing."""
    cues = _LOCATOR, ADDRESS, _WORK
    names_one = _AUTHOR_YEAR.match(text) or SOURCE_TITLE.match(text) or any(cue.search(text) for cue in cues)
    is_pointer = _NAMED.match(text) and re.search(rf"\b(?:{_PARTS}|above|policy)\b", text, re.IGNORECASE)
    return bool(names_one or is_pointer) and could_be_reference(text)


def is_attribution(clause: str) -> bool:
    """Such as "according to the Fleet Handbook"."""
    return bool(re.match(r"(?i)(?:according to|(?:as )?per|based on|as \w+ in) ", clause)) and is_reference(clause)


def is_footnote(line: str) -> bool:
    """Such as `[1] fleet.pdf`, with no title above it."""
    marked = re.match(r"(?:\[\^?\w{1,8}\]:?|[⁰¹²³⁴-⁹]+)\s*(\S.*)", line)
    return bool(marked and is_reference(marked[1]))


def without_citations(text: Excerpt) -> Excerpt:
    text = text.without_matches(_MARK)
    return text.without(match.span() for match in _BRACKET.finditer(text.text) if _cites(match))


def without_locators(text: str) -> str:
    """For a clause such as "according to passage 2", whose number is not a fact."""
    return _LOCATOR.sub("document", ADDRESS.sub("document", text))


def _cites(bracket: re.Match[str]) -> bool:
    before = bracket.string[max(0, bracket.start() - _LONGEST_CODE) : bracket.start()]
    if before.count("`") % 2 or re.fullmatch(r"0(?:, ?\d+)?", bracket["square"] or ""):  # an index, or a range
        return False
    if bracket["round"]:
        return is_reference(bracket["round"])
    if not (inside := bracket["square"] or bracket["lens"]):
        return True
    if _NUMBERED.fullmatch(inside) or _IDENTIFIER.fullmatch(inside):
        return not _TAKES_A_VALUE.search(before[-9:])
    return is_reference(inside)
