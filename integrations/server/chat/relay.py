"""Passes a writer's stream on: at once, sentence by sentence, or when it has been judged whole."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from functools import partial

from featuregap_rag.backends.protocol import ReadAhead
from featuregap_rag.release import Release
from featuregap_rag.score import METADATA_KEY

from .request import Json
from .review import Draft, Review, calls_in, neutral

_LONGEST_SILENCE = 5.0  # seconds; gateways drop a connection that looks idle


class _Choice:
    """Its methods give the choices to send. `finish_reason` always waits for the score, which it comes with."""

    def __init__(self, index: int, review: Review) -> None:
        self._index, self._review, self._draft = index, review, Draft()
        self._held: list[Json] = []
        self._has_begun = self.is_withheld = False
        policy, chat = review.policy, review.chat
        is_prose = not (chat.wants_json or chat.field)
        self._release = None
        if policy and policy.stream == "sentences" and chat.passages and is_prose:
            self._release = Release(policy, partial(review.score_so_far, self._draft))

    @property
    def has_failed(self) -> bool:
        return bool(self._release and self._release.failure)

    async def add(self, choice: Json) -> tuple[str, list[Json]]:
        """Also gives the text that came."""
        delta = choice.get("delta") or {}
        piece = self._draft.add(choice, delta)
        choice = choice | {"index": self._index, "delta": delta, "finish_reason": None}
        choice |= {"logprobs": None} if self._review.hides_logprobs else {}
        if not self._review.policy:
            return piece, self._begun([choice])
        if not self._release:
            self._held.append(choice)
            return piece, self._begun([])
        rest = {name: value for name, value in delta.items() if name not in ("role", "content")}
        if rest or choice.get("logprobs"):
            self._held.append(choice | {"delta": rest})
        passed = await asyncio.to_thread(self._release.add, piece) if piece else ""
        return piece, self._begun(self._saying({"content": passed}))

    async def finish(self, reply_id: object, has_died: bool) -> list[Json]:
        draft, review, release = self._draft, self._review, self._release
        if has_died := has_died and not (draft.finish_reason or self.has_failed):
            score = review.unscored(draft, "error", "the stream broke off before the answer's end")
        else:
            draft.finish_reason = draft.finish_reason or ("tool_calls" if draft.calls_tools else "stop")
            score = release.failure if release and release.failure else await review.score(draft)
        verdict = await review.verdict(draft, score, reply_id)
        self.is_withheld = verdict.replacement is not None
        if verdict.replacement is None:
            unsent = release.text[len(release.released) :] if release else ""
            notice = f"\n\n{verdict.notice}" if verdict.notice else ""
            rest = self._held + self._saying({"content": unsent + notice})
        else:
            gap = "\n\n" if release and release.released else ""
            rest = [call for each in self._held for call in self._saying(calls_in(each["delta"]))]
            rest += self._saying({name: gap + text for name, text in verdict.replacement.items() if not has_died})
        reason = None if has_died else verdict.finish_reason
        last = {"index": self._index, "delta": {}, "finish_reason": reason, METADATA_KEY: verdict.metadata}
        return self._begun([*rest, last])

    def _saying(self, delta: Json) -> list[Json]:
        return [{"index": self._index, "delta": delta, "finish_reason": None}] if any(delta.values()) else []

    def _begun(self, choices: list[Json]) -> list[Json]:
        """The role comes first and once: clients join what they are sent twice."""
        choices = [each | {"delta": {k: v for k, v in each["delta"].items() if k != "role"}} for each in choices]
        opening = [] if self._has_begun else self._saying({"role": "assistant", "content": ""})
        self._has_begun = True
        return opening + choices


async def relay(chunks: AsyncIterator[Json], review: Review, ahead: ReadAhead) -> AsyncGenerator[str, None]:
    """Server-sent events. `ahead` follows the first choice."""
    choices: dict[int, _Choice] = {}
    head: Json = {"object": "chat.completion.chunk"}
    extras: Json = {}  # under a guard, what stood around the choices waits for the verdicts
    usage = error = None
    spoke_at = time.monotonic()
    async for chunk in chunks:
        if error := chunk.get("error"):
            break
        usage = chunk.pop("usage", None) or usage
        head |= {name: value for name, value in neutral(chunk).items() if value not in ("", None)}
        around = {name: value for name, value in chunk.items() if name not in ("choices", METADATA_KEY, *head)}
        extras |= around if review.policy or not chunk.get("choices") else {}
        for given in chunk.get("choices") or ():
            if (index := given.get("index", 0)) not in choices:
                choices[index] = _Choice(index, review)
            piece, ready = await choices[index].add(given)
            if piece and index == 0:
                ahead.add(piece)
            for each in ready:
                yield _event(head | ({} if review.policy else around) | {"choices": [each]})
                spoke_at = time.monotonic()
        if _is_hopeless(choices, review):
            break
        if time.monotonic() - spoke_at > _LONGEST_SILENCE:
            yield ": writing\n\n"
            spoke_at = time.monotonic()
    endings = await asyncio.gather(*(each.finish(head.get("id"), bool(error)) for each in choices.values()))
    extras = {} if any(each.is_withheld for each in choices.values()) else extras
    is_apart = (review.chat.fields.get("stream_options") or {}).get("include_usage")
    for *rest, last in endings:
        for each in rest:
            yield _event(head | {"choices": [each]})
        counts = {"usage": usage} if usage and not is_apart else {}
        yield _event(head | extras | counts | {"choices": [last], METADATA_KEY: last[METADATA_KEY]})
    if usage and is_apart:
        yield _event(head | {"choices": [], "usage": usage})
    yield _event({"error": error}) if error else "data: [DONE]\n\n"


def _is_hopeless(choices: dict[int, _Choice], review: Review) -> bool:
    """Every choice has failed, and no tool call can follow."""
    fields = review.chat.fields
    has_tools = fields.get("tools") or fields.get("functions")
    return not has_tools and sum(each.has_failed for each in choices.values()) >= review.chat.choices


def _event(chunk: Json) -> str:
    return f"data: {json.dumps(chunk)}\n\n"
