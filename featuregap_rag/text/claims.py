"""Splits an answer into its claims, and leaves out their dress. When in doubt, it is a claim."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from .blocks import Block, blocks_of, undressed
from .citations import ATTRIBUTION, SOURCE_TITLE, could_be_reference
from .excerpt import Excerpt
from .fields import is_about_the_reply
from .language import Language
from .manners import TICKS, Kind, clause_spans, kinds_of
from .terms import terms_of
from .words import WORD, Span, content_stems, sentence_cuts
from .wrapping import unwrapped

# A clause is dress if the probability that it claims something is below this: in a sentence that is all dress, and
# at either end of one that is not.
_DRESS, _DRESS_BESIDE_A_CLAIM = 0.35, 0.15
_SURELY_DRESS = 0.03  # for a list's item, which may well be a step such as "contact support", and for a whole answer
_MOST_NEW_WORDS_IN_A_LEAD_IN = 3
_ORNAMENTS = re.compile(rf"(?:\s?(?!{TICKS})[\u2600-\u27bf\U0001f300-\U0001faff\ufe0f\u200d]){{1,20}}(?=\s|$)")
_REFERRAL = re.compile(r"(?i)\b(?:contact|consult|call|visit|reach out to|check|see|refer to)\b")
_ENDS_A_SENTENCE = re.compile(r"[.!?。！？][\"'”)]?$")


@dataclass(frozen=True)
class Claims:
    """Each claim is preceded by what it is read with: its lead-in, its field's name or its columns' headers."""

    each: tuple[Excerpt, ...] = ()
    is_blank: bool = False  # nothing at all was addressed to the reader

    @cached_property
    def plain(self) -> Excerpt:
        """The claims as plain sentences, one after another."""
        return Excerpt.join(self._parts).strip()

    @property
    def plain_spans(self) -> list[Span]:
        cuts = [0, *accumulate(map(len, self._parts))]
        return list(zip(cuts[::2], cuts[1::2], strict=False))

    @property
    def spans(self) -> list[Span]:
        """In the untouched answer."""
        return [span for claim in self.each if (span := claim.span)]

    @property
    def _parts(self) -> list[Excerpt]:
        gaps = (Excerpt.added(" " if _ENDS_A_SENTENCE.search(claim.text[-2:]) else "\n") for claim in self.each)
        return [part for pair in zip(self.each, gaps, strict=True) for part in pair]


def split_claims(answer: str, question: str, context: str = "", prompt_end: str = "") -> Claims:
    """No claims at all means that the answer only declines, or is only manners."""
    body = unwrapped(answer, question, context, prompt_end)
    if not body:
        return Claims(is_blank=True)
    splitter = _Splitter(question, Language.of(question, body.text))
    for block in blocks_of(body, question):
        splitter.read(block)
    return Claims(tuple(splitter.finish(body)))


class _Splitter:
    def __init__(self, question: str, language: Language) -> None:
        self._question, self._language = question, language
        self._asked = self._stems(question)
        self._claims: list[Excerpt] = []
        self._leads: list[Excerpt] = []  # waiting for the claim that they lead in
        self._doubtful: list[Excerpt] = []  # dress beside a claim, but the answer if there is none
        self._denials: list[Excerpt] = []  # that may decline, or may say no
        self._dress: set[Kind] = set()
        self._in_sources = False

    def read(self, block: Block) -> None:
        text = undressed(block)
        if self._is_source_list(text, block) or (self._claims and is_about_the_reply(*text.text.partition(":")[::2])):
            return
        bare = text.without_matches(_ORNAMENTS).strip()
        sentences = [text] if block.is_code and "\n" in text.text else list(self._sentences(bare))
        for index, sentence in enumerate(sentences):
            if not (claim := self._trimmed(sentence, _SURELY_DRESS if block.is_item else _DRESS)) or not claim.span:
                continue
            if WORD.findall(claim.text.casefold()) == WORD.findall(self._question.casefold()):
                self._doubtful.append(claim)
            elif (block.is_heading or claim.text.endswith((":", "："))) and not self._states_a_fact(claim.text):
                self._leads.append(claim)
            else:
                leads = "".join(f"{lead.text.rstrip(':：')}: " for lead in self._leads)
                self._claims.append(Excerpt.added(leads + ("" if index else block.label)) + claim)
                self._leads = []

    def finish(self, body: Excerpt) -> list[Excerpt]:
        """A lead-in that nothing follows is a claim, since it may be an answer that was cut off."""
        if self._claims:
            return self._claims + self._leads
        if "declines" in self._dress:
            return self._denials
        is_unread = not (self._dress or re.search(r"\b(?:null|None)\b", body.text))
        return self._leads or self._doubtful or ([body] if is_unread else [])

    def _is_source_list(self, text: Excerpt, block: Block) -> bool:
        title = SOURCE_TITLE.match(text.text)
        if title and self._asked.isdisjoint(self._stems(title["name"])):
            self._in_sources = True
        elif block.is_heading:
            self._in_sources = False
        is_listed = self._in_sources and could_be_reference(text.text[title.end() :] if title else text.text)
        # A plain sentence ends the list, however short it is.
        is_sentence = not (title or block.is_item) and re.fullmatch(r"[^\[.]*[a-z\d][.!]", block.text.text)
        if is_listed and not is_sentence:
            self._doubtful += [text] if text.span and WORD.search(text.text) else []
            return True
        self._in_sources = self._in_sources and block.is_item
        return False

    def _trimmed(self, sentence: Excerpt, bar: float) -> Excerpt | None:
        """Without the clauses at either end that claim nothing; None if no clause claims anything."""
        spans = clause_spans(sentence.text)
        if len(spans) > 1 and (title := SOURCE_TITLE.match(sentence.text)) and self._claims:
            is_citation = self._asked.isdisjoint(self._stems(title["name"]))
            if is_citation and could_be_reference(sentence.text[title.end() :]):
                return None
        kinds, chances = zip(*kinds_of([sentence.text[slice(*span)] for span in spans], self._question), strict=True)
        if max(chances) < bar:
            self._dress |= set(kinds) if WORD.search(sentence.text) else set()
            if "assent" in kinds or self._could_answer(sentence.text) or max(chances) >= _SURELY_DRESS:
                self._doubtful.append(sentence)
            if "declines" in kinds and max(chances) >= _DRESS_BESIDE_A_CLAIM:
                self._denials.append(sentence)
            return None
        kept = [span for span, chance in zip(spans, chances, strict=True) if chance >= min(bar, _DRESS_BESIDE_A_CLAIM)]
        claim = sentence[kept[0][0] : kept[-1][1]].strip()
        if kept[-1] != spans[-1]:
            claim = claim[: len(claim.text.rstrip(",;:，；：—–- "))] + Excerpt.added(".")
        claim = claim.without_matches(ATTRIBUTION)
        if claim.origins[0] != sentence.origins[0] and re.match(r"[a-z]+ ", claim.text):
            claim = Excerpt(claim.text[0].upper() + claim.text[1:], claim.origins)
        return claim

    def _could_answer(self, manners: str) -> bool:
        """A lone word, a referral, or one of the options that the question names."""
        is_on_topic = not self._asked.isdisjoint(self._stems(manners))
        return is_on_topic or len(WORD.findall(manners)) == 1 or bool(_REFERRAL.search(manners))

    def _states_a_fact(self, lead_in: str) -> bool:
        new = self._stems(lead_in) - self._asked
        has_number = any(word[0].isdigit() for word in new)
        is_polar = any(term.is_negation or term.is_yes for term in terms_of(lead_in, self._language))
        return has_number or is_polar or len(new) > _MOST_NEW_WORDS_IN_A_LEAD_IN

    def _stems(self, text: str) -> set[str]:
        return set(content_stems(text, self._language))

    def _sentences(self, text: Excerpt) -> Iterator[Excerpt]:
        for start, end in pairwise(sentence_cuts(text.text, self._language)):
            if sentence := text[start:end].strip():
                yield sentence
