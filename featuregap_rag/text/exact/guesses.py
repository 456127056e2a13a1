"""Words that the evidence lacks, and that their own writer thought unlikely."""

from collections.abc import Sequence

from ..answers.claims import Claim
from ..language import Language
from ..terms import terms_of
from ..words import Span
from .findings import Check, Finding

_UNLIKELY = 4.0  # nats: the writer gave the word less than 2%
_LEAST_SURPRISE = 10.0  # nats over a claim's unlikely new words, so that one rare synonym is no guess


def guessed_words(
    claims: Sequence[Claim], question: str, context: str, token_spans: Sequence[Span], logprobs: Sequence[float]
) -> list[Finding]:
    """Return the new and unlikely words of each claim that has enough of them."""
    if -sum(logprobs) < _LEAST_SURPRISE:
        return []
    surprise_at: dict[int, float] = {}  # by the place of a token's last character
    for (_, end), logprob in zip(token_spans, logprobs, strict=True):
        surprise_at[end - 1] = surprise_at.get(end - 1, 0) - logprob
    language = Language.of(question, context)
    known = {term.key for term in terms_of(f"{context}\n\n{question}", language)}
    findings = []
    for claim in claims:
        surprises = {}
        for term in terms_of(claim.text, language):
            span = claim.excerpt[term.start : term.end].span
            if span and term.is_content and term.key not in known:
                surprises[span] = sum(surprise_at.get(place, 0) for place in range(*span))
        unlikely = {span: surprise for span, surprise in surprises.items() if surprise >= _UNLIKELY}
        if sum(unlikely.values()) >= _LEAST_SURPRISE:
            check = Check.GUESSED
            claim_span = claim.span
            findings += [Finding(check.name, check.weight, check.reason, span, claim_span) for span in unlikely]
    return findings
