"""Scores a request's choices, and says what of each may be shown."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from featuregap_rag import Outcome, Policy, Score, telemetry
from featuregap_rag.score import METADATA_KEY, Status, Writer
from featuregap_rag.text.history import text_of

from ..service import Service
from .request import Chat, Json

#: All that is kept around a withheld draft. Servers quote theirs in fields that no list of ours could name.
_NEUTRAL = ("id", "object", "created", "model", "usage", "system_fingerprint", "service_tier")
_CALLS = ("tool_calls", "function_call")
_NO_CONTEXT = "no passages were found in the messages; send them in `documents`"


@dataclass
class Draft:
    """One choice, as far as it is written."""

    text: str = ""
    logprobs: list[Any] = field(default_factory=list)
    finish_reason: str | None = None
    calls_tools: bool = False
    score: Score | None = None  # the model's own, from the pass that wrote it

    @property
    def only_calls_tools(self) -> bool:
        return self.calls_tools and not self.text.strip()

    def add(self, choice: Json, part: Json) -> str:
        """Takes in a choice with its `message` or `delta`, and gives the text in it."""
        self.text += (piece := text_of(part.get("content")))
        self.logprobs += (choice.get("logprobs") or {}).get("content") or []
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        self.calls_tools |= bool(calls_in(part))
        if isinstance(own := choice.pop(METADATA_KEY, None), Score):
            self.score = own
        return piece


@dataclass(frozen=True)
class Verdict:
    """`replacement` stands in for a withheld draft, and `notice` follows a flagged one."""

    metadata: Json
    finish_reason: str | None
    replacement: Json | None = None
    notice: str = ""


class Review:
    def __init__(
        self, service: Service, policy: Policy | None, chat: Chat, writer: Writer, hides_logprobs: bool
    ) -> None:
        self.policy, self.chat, self.hides_logprobs = policy, chat, hides_logprobs
        self._service, self._writer = service, writer

    async def completion(self, completion: Json) -> Json:
        choices = await asyncio.gather(*(self._choice(each, completion.get("id")) for each in completion["choices"]))
        if any(is_withheld for _, is_withheld in choices):
            completion = neutral(completion)
        first = {METADATA_KEY: choices[0][0][METADATA_KEY]} if choices else {}
        return completion | {"choices": [choice for choice, _ in choices]} | first

    async def _choice(self, choice: Json, reply_id: Any) -> tuple[Json, bool]:
        draft, message = Draft(), choice["message"]
        draft.add(choice, message)
        verdict = await self.verdict(draft, await self.score(draft), reply_id)
        if verdict.replacement is not None:
            message = {"role": "assistant", "content": None} | verdict.replacement | calls_in(message)
            choice = {"index": choice.get("index", 0), "logprobs": None}
        elif verdict.notice:
            message = message | {"content": f"{draft.text}\n\n{verdict.notice}"}
        choice = choice | {"message": message, "finish_reason": verdict.finish_reason, METADATA_KEY: verdict.metadata}
        return choice | ({"logprobs": None} if self.hides_logprobs else {}), verdict.replacement is not None

    async def score(self, draft: Draft) -> Score:
        if draft.only_calls_tools:
            return self.unscored(draft, "empty_answer", "the reply only calls tools")
        if not self.chat.passages:
            return self.unscored(draft, "no_context", _NO_CONTEXT)
        if draft.score and draft.score.status != "no_context" and not self.chat.field:
            return draft.score
        with telemetry.silenced(), self._service.metrics.seconds.time():
            score = await self._service.scorer.ascore(**self._arguments(draft, draft.text), field=self.chat.field)
        return score.model_copy(update={"truncated": draft.finish_reason == "length"})

    def score_so_far(self, draft: Draft, text: str) -> Score:
        with telemetry.silenced():
            return self._service.scorer.score(**self._arguments(draft, text))

    def unscored(self, draft: Draft, status: Status, detail: str) -> Score:
        probe, is_cut = self._service.scorer.info.probes[self._writer], draft.finish_reason == "length"
        return probe.unscored(status, detail, "same_pass" if self._writer == "self" else "reread", draft.text, is_cut)

    async def verdict(self, draft: Draft, score: Score, reply_id: Any) -> Verdict:
        """A tool call is no answer, so it always goes on, whatever becomes of the text beside it."""
        outcome = self.policy.decide([score]) if self.policy and not draft.only_calls_tools else None
        if not draft.only_calls_tools:
            await self._note(draft, outcome.score if outcome else score, outcome, reply_id)
        metadata = self._with_quotes(outcome.as_metadata() if outcome else score.as_metadata(score.answer))
        if outcome is None or outcome.action != "abstain":
            notice = outcome.notice if outcome and not self.chat.wants_json else ""
            return Verdict(metadata, draft.finish_reason, notice=notice)
        if draft.calls_tools:
            return Verdict(metadata, draft.finish_reason, {})
        reason = "content_filter" if draft.finish_reason == "content_filter" else "stop"
        # A client that asked for JSON would fail to parse the message, and expects a `refusal`.
        return Verdict(metadata, reason, {"refusal" if self.chat.wants_json else "content": outcome.answer})

    def _with_quotes(self, metadata: Json) -> Json:
        """A client cannot look a span up in passages that were cut out of its prompt here."""
        for source in filter(None, (sentence["source"] for sentence in metadata["sentences"])):
            source["text"] = self.chat.passages[source["passage"]][source["start"] : source["end"]]
        return metadata

    async def _note(self, draft: Draft, score: Score, outcome: Outcome | None, reply_id: Any) -> None:
        chat, reply_id = self.chat, None if reply_id is None else str(reply_id)
        telemetry.record(score, chat.question, outcome.action if outcome else None, reply_id)
        if outcome:
            self._service.metrics.actions.labels(outcome.action).inc()
        known = {"history": chat.history, "logprobs": draft.logprobs, "metadata": {"response_id": reply_id}}
        await self._service.note(chat.question, chat.passages, score, self._writer, **known)

    def _arguments(self, draft: Draft, text: str) -> Json:
        chat = self.chat
        asked = {"question": chat.question, "context": chat.passages, "history": chat.history}
        return asked | {"answer": text, "writer": self._writer, "logprobs": draft.logprobs or None}


def neutral(reply: Json) -> Json:
    return {name: reply[name] for name in _NEUTRAL if name in reply}


def calls_in(part: Json) -> Json:
    return {name: part[name] for name in _CALLS if part.get(name)}
