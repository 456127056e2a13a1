"""The tokens that the checker reads. Scoring and training both lay them out here.

The model's own prompt runs to the end of the context, so that the checker shares the context's cache. The adapter is
on from there: for the earlier turns, the question, each claim on a line of its own, and a last word.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...signals.checker import token_measures, token_places
from ...text.answers.claims import Claim
from ...text.prompts.prompt import Prompt
from ...text.words import Span
from ..encoding import Encoded, Encoder

_EARLIER_TURNS = 4
_TURN_CHARS = 300
_LAST_WORD = "End"


@dataclass(frozen=True)
class CheckerInput:
    prompt: Prompt
    claims: tuple[Claim, ...]
    context_ids: list[int]  # read without the adapter
    question_ids: list[int]
    claim_ids: list[int]
    end_ids: list[int]
    token_spans: list[list[Span]]  # for each claim, in its text

    @classmethod
    def of(cls, encoder: Encoder, encoded: Encoded, claims: tuple[Claim, ...]) -> "CheckerInput":
        """Tokenise each claim on its own, so that its tokens do not depend on what follows it."""
        assert encoded.prompt is not None
        claim_ids = []
        token_spans = []
        for claim in claims:
            ids, spans = encoder.text(claim.text + "\n")
            claim_ids += ids
            token_spans.append(spans)
        return cls(
            prompt=encoded.prompt,
            claims=claims,
            context_ids=encoded.ids[: encoded.context.stop + 1],  # its last token may merge with what follows
            question_ids=encoder.text(_question_text(encoded.prompt))[0],
            claim_ids=claim_ids,
            end_ids=encoder.text(_LAST_WORD)[0],
            token_spans=token_spans,
        )

    @property
    def length(self) -> int:
        return len(self.context_ids) + len(self.question_ids) + len(self.claim_ids) + len(self.end_ids)

    @cached_property
    def places(self) -> np.ndarray:
        """Each claim token's claim, and its start and end in the answer."""
        return token_places(self.claims, self.token_spans)

    @cached_property
    def measures(self) -> np.ndarray:
        """Each claim token's word measures."""
        return token_measures(self.prompt.question, self.prompt.context, self.claims, self.token_spans)


def _question_text(prompt: Prompt) -> str:
    lines = []
    for turn in prompt.history[-_EARLIER_TURNS:]:
        lines.append(f"{turn['role'].title()}: {turn['content'][:_TURN_CHARS]}")
    lines.append(f"Question: {prompt.question}")
    lines.append("Answer to check:\n")
    return "\n".join(lines)
