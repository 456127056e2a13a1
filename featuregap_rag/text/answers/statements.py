"""The claims that state something, for probes without a checker, which would take manners for invented facts."""

import re
from dataclasses import replace

from ..language import Language
from ..words import WORD, shared_stems
from .citations import ADDRESS, LOCATOR, PASSAGE
from .claims import Claim, SplitAnswer
from .excerpt import ADDED, Excerpt
from .manners import clause_spans, kinds_of

# A clause is manners if the probability that it states something is below a bar.
_BAR = 0.35
_BAR_BESIDE_A_STATEMENT = 0.15
_BAR_OF_AN_ITEM = 0.03  # which may well be a step such as "contact support"

_TITLE = rf"(?:(?:final )?answer|response|result|{PASSAGE}|citations?|see|file|page)\b"
_POINTER_PART = re.compile(rf"{ADDRESS.pattern}|{LOCATOR.pattern}|\b{_TITLE}", re.IGNORECASE)
_BRACKET = re.compile(r" ?[\[(（【][^\[\]()（）【】]{1,300}[\])）】]")
_ANSWER_LABEL = re.compile(r"(?i)\A(?:(?:final |generated_)?(?:answer|response|result|text|output): )+(?=\S)")
_OWN_CONFIDENCE = re.compile(r"(?i)confidence: (?:[01]?\.\d+|\d+%|high|medium|low)\.?")
_REFERRAL = re.compile(r"(?i)\b(?:contact|consult|call|visit|reach out to|check|see|refer to)\b")


def statements_of(split: SplitAnswer, question: str) -> SplitAnswer:
    """Return the claims without manners, refusals and bare pointers to sources. With none left, it claims nothing."""
    statements = []
    could_answer = []  # manners beside a statement, but the answer if there is none
    declines = False
    for claim in split.claims:
        excerpt = _without_pointers(claim)
        if excerpt.text in ("null", "None"):
            declines = True
            continue
        if not excerpt.span or _repeats(excerpt.text, question):
            could_answer.append(claim)
            continue
        claim = replace(claim, excerpt=excerpt)
        clauses = clause_spans(excerpt.text)
        kinds, chances = zip(*kinds_of([excerpt.text[start:end] for start, end in clauses], question), strict=True)
        bar = _BAR if claim.kind in ("prose", "heading") else _BAR_OF_AN_ITEM
        if claim.kind == "code":
            statements.append(claim)
        elif max(chances) >= bar:
            least = min(bar, _BAR_BESIDE_A_STATEMENT)
            kept = [clause for clause, chance in zip(clauses, chances, strict=True) if chance >= least]
            statements.append(_trimmed(claim, kept[0][0], kept[-1][1]))
        elif "declines" in kinds and max(chances) >= _BAR_BESIDE_A_STATEMENT:  # it may as well say no
            statements.append(claim)
        elif "declines" in kinds:
            declines = True
        elif "assent" in kinds or max(chances) >= _BAR_OF_AN_ITEM or _could_answer(excerpt.text, question):
            could_answer.append(claim)
    if statements or declines:
        return SplitAnswer(tuple(statements))
    return SplitAnswer(tuple(could_answer))


def _without_pointers(claim: Claim) -> Excerpt:
    """Drop what only names a file, address or page. The exact checks compare those with the evidence."""
    excerpt = claim.excerpt.without_matches(_ANSWER_LABEL)
    if _is_pointer(excerpt.text) or _OWN_CONFIDENCE.fullmatch(excerpt.text):
        return Excerpt()
    if claim.kind == "code":
        return excerpt
    brackets = (bracket.span() for bracket in _BRACKET.finditer(excerpt.text) if _is_pointer(bracket[0]))
    return excerpt.without(brackets).strip()


def _is_pointer(text: str) -> bool:
    rest, count = _POINTER_PART.subn("", text)
    return count > 0 and not WORD.search(rest)


def _repeats(text: str, question: str) -> bool:
    """Tell whether the text is the question, perhaps after a label."""
    words = WORD.findall(text.casefold())
    return WORD.findall(question.casefold()) in (words, words[1:] if ": " in text else words)


def _could_answer(manners: str, question: str) -> bool:
    """Tell whether it is a lone word, a referral, or names what the question does."""
    is_on_topic = bool(shared_stems(question, manners, Language.of(question)))
    return is_on_topic or len(WORD.findall(manners)) == 1 or bool(_REFERRAL.search(manners))


def _trimmed(claim: Claim, start: int, end: int) -> Claim:
    """Return the claim from `start` to `end`, as a sentence of its own."""
    excerpt = claim.excerpt[start:end].strip()
    if not excerpt.span:
        return claim
    if end < len(claim.text):
        excerpt = excerpt[: len(excerpt.text.rstrip(",;:，；：—–- "))] + Excerpt.added(".")
    if start and excerpt.origins[0] != ADDED and re.match(r"[a-z]+ ", excerpt.text):
        excerpt = replace(excerpt, text=excerpt.text[0].upper() + excerpt.text[1:])
    return replace(claim, excerpt=excerpt)
