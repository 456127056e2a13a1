"""Splits an answer into its claims. Only syntax is removed: every word that a reader sees is part of a claim."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from ..language import Language
from ..words import Span, sentence_cuts
from .blocks import Block, BlockKind, blocks_of
from .citations import without_markers
from .excerpt import Excerpt
from .wrapping import unwrapped, without_paired_tags

_ENDS_A_SENTENCE = re.compile(r"[.!?。！？][\"'”)]?$")
_SAYS_SOMETHING = re.compile(r"[\w\u2600-\u27bf\U0001f300-\U0001faff]")  # a tick or a thumb can be the whole answer


@dataclass(frozen=True)
class Claim:
    """A sentence, heading, table row, JSON value or block of code, without its syntax."""

    excerpt: Excerpt  # it starts with any label that it is read with: a step's number, a key, a column's header
    kind: BlockKind = "prose"

    @property
    def text(self) -> str:
        return self.excerpt.text

    @property
    def span(self) -> Span:
        """Where it stands in the untouched answer."""
        span = self.excerpt.span
        assert span is not None
        return span


@dataclass(frozen=True)
class SplitAnswer:
    """An answer's claims, in order. There are none if nothing in it is addressed to the reader."""

    claims: tuple[Claim, ...] = ()

    @property
    def spans(self) -> list[Span]:
        """Where each claim stands in the untouched answer."""
        return [claim.span for claim in self.claims]

    @cached_property
    def plain(self) -> Excerpt:
        """The claims as plain sentences, one after another."""
        return Excerpt.join(self._claims_and_gaps()).strip()

    @property
    def plain_spans(self) -> list[Span]:
        """Where each claim stands in `plain`."""
        cuts = [0, *accumulate(map(len, self._claims_and_gaps()))]
        return list(zip(cuts[::2], cuts[1::2], strict=False))

    def _claims_and_gaps(self) -> Iterator[Excerpt]:
        for claim in self.claims:
            yield claim.excerpt
            is_sentence = _ENDS_A_SENTENCE.search(claim.text[-2:])
            yield Excerpt.added(" " if is_sentence else "\n")


def split_claims(answer: str, question: str, context: str = "", prompt_end: str = "") -> SplitAnswer:
    """Return the answer's claims. The other texts serve to tell its language and to find an echoed prompt."""
    body = unwrapped(answer, question, context, prompt_end)
    if not body:
        return SplitAnswer()
    language = Language.of(question, body.text)
    claims = [claim for block in blocks_of(body) for claim in _claims_in(block, language)]
    return SplitAnswer(tuple(claims or [Claim(body)]))


def _claims_in(block: Block, language: Language) -> Iterator[Claim]:
    label = Excerpt.added(block.label)
    for part in _parts_of(block, language):
        if part.span and _SAYS_SOMETHING.search(part.text):
            yield Claim(label + part, block.kind)
            label = Excerpt()


def _parts_of(block: Block, language: Language) -> list[Excerpt]:
    """Return the block's sentences. Code is never cut, and its brackets and tags are no citations or markup."""
    if block.kind == "code":
        return [block.excerpt.strip()]
    excerpt = without_paired_tags(without_markers(block.excerpt))
    cuts = sentence_cuts(excerpt.text, language)
    return [excerpt[start:end].strip() for start, end in pairwise(cuts)]
