"""What both frameworks' model classes do with the scorer's model."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from featuregap_rag import FeatureGapError, Scorer, telemetry
from featuregap_rag.backends.protocol import Reply
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.prompts.prompt import Message, Prompt

from .evidence import Evidence
from .sources import with_sources

AGAINST_KEY = "against"


@dataclass(frozen=True)
class Generation:
    """One call. `options` go to `Scorer.chat`, and `prompt` is what the reply will be scored against."""

    scorer: Scorer
    messages: Sequence[Message]
    options: dict[str, Any]
    prompt: Prompt | None
    is_watched: bool  # by an adapter, which records the answer's one event

    @classmethod
    def of(cls, scorer: Scorer, messages: Sequence[Message], known: Evidence | None, **options: Any) -> "Generation":
        """Return the call for these messages. Passages are told by their form only if no adapter knows them."""
        question, passages = known.in_prompt if known else (None, None)
        prompt = scorer.info.prompt_in(messages, question, passages)
        return cls(scorer, messages, options | {"question": question, "context": passages}, prompt, known is not None)

    def reply(self) -> Reply:
        with telemetry.silenced(self.is_watched):
            return self.scorer.chat(self.messages, **self.options)

    async def areply(self) -> Reply:
        with telemetry.silenced(self.is_watched):
            return await self.scorer.achat(self.messages, **self.options)

    def stream(self) -> Iterator[str | Reply]:
        """Yield the pieces and then the reply. Telemetry is silenced within each step, not while the reader runs."""
        events = self.scorer.stream_chat(self.messages, **self.options)
        while True:
            with telemetry.silenced(self.is_watched):
                event = next(events, None)
            if event is None:
                return
            yield event

    async def astream(self) -> AsyncGenerator[str | Reply, None]:
        async with aclosing(self.scorer.astream_chat(self.messages, **self.options)) as events:
            while True:
                with telemetry.silenced(self.is_watched):
                    event = await anext(events, None)
                if event is None:
                    return
                yield event

    def metadata(self, reply: Reply) -> dict[str, Any]:
        """Return the reply's metadata. A model that failed raises, as the frameworks' fallbacks and retries expect."""
        score = reply.score
        if score.status == "error":
            raise FeatureGapError(f"the model could not answer: {score.detail}")
        stored = score.as_metadata(score.answer)
        if self.prompt:
            stored = with_sources(stored, self.prompt.passages)
            stored[AGAINST_KEY] = Evidence(self.prompt.question, self.prompt.passages).digest
        is_cut = score.truncated or score.status == "too_long"
        return {METADATA_KEY: stored, "finish_reason": "length" if is_cut else "stop"}


def is_scored_in_passing(scorer: Scorer, messages: Sequence[Message], evidence: Evidence) -> bool:
    """Tell whether the scorer's own model, given these messages, needs no reread."""
    return scorer.info.prompt_in(messages, *evidence.in_prompt) is not None
