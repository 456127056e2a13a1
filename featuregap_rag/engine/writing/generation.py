"""One reply as it is written: which token comes next, what can be shown, when it ends, and what comes of it."""

from dataclasses import replace
from typing import Any

import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from ...sampling import DEFAULT_MAX_NEW_TOKENS, Sampling
from ..model import LanguageModel
from ..runs import Run
from ..task import EMPTY, Result
from ..trace_builder import TraceBuilder
from .thinking import ThinkingTracker
from .tool_calls import CALL_SIGN, ToolCall, read_tool_calls
from .transcript import Transcript

_TAG_TOKENS = 64  # allowed for the tags around thinking
_CALL_SIGN_TOKENS = 4  # how many of the latest tokens are searched for the start of a tool call


def most_tokens(sampling: Sampling) -> int:
    """Return the greatest length of a reply, thinking included."""
    return (sampling.max_new_tokens or DEFAULT_MAX_NEW_TOKENS) + sampling.max_thinking_tokens + _TAG_TOKENS


class Generation:
    """After each pass: `choose` a token, `steer` it, add the pass's row to the trace builder, and `advance`."""

    def __init__(self, model: LanguageModel, builder: TraceBuilder, sampling: Sampling) -> None:
        self._model = model
        self._builder = builder
        self._sampling = sampling
        self._prompt = builder.encoded
        self._answer_limit = sampling.max_new_tokens or DEFAULT_MAX_NEW_TOKENS
        self._reply_limit = min(model.window - len(self._prompt.ids), most_tokens(sampling))
        thinking_budget = min(sampling.max_thinking_tokens, self._reply_limit - self._answer_limit - _TAG_TOKENS)
        self._thinking = ThinkingTracker(model.encoder.tokenizer, self._prompt.ending, thinking_budget, model.end_ids)
        self._transcript = Transcript(model.encoder, sampling.stop)
        self._generator = None
        if sampling.seed is not None:  # each reply has its own, so that its neighbours in a pass cannot change it
            self._generator = torch.Generator().manual_seed(sampling.seed)
        self._tokens: list[int] = []  # of the reply, thinking included
        self._next_token = 0
        self._is_preamble = False  # the answer begins only after the next token
        self._has_ended_turn = False
        self._may_be_call = False
        self._shown = ""
        self.is_finished = False
        self.is_greedy = not (model.penalties or sampling.temperature)  # then `choose` is the logits' argmax

    def choose(self, logits: torch.Tensor) -> int:
        """Return the model's next token, from the raw logits of the last position."""
        scores = logits[None].to(torch.float32, copy=True)
        if self._model.penalties:
            sequence = torch.tensor([self._prompt.ids + self._tokens], device=logits.device)
            scores = self._model.penalties(sequence, scores)  # type: ignore[arg-type]
        if self._sampling.temperature:
            return self._sample(scores)
        return int(scores.argmax())

    def steer(self, token: int) -> int:
        """Return the token to write: the model's, unless its thinking has to be closed."""
        self._next_token, self._is_preamble = self._thinking.step(token)
        return self._next_token

    def advance(self) -> str:
        """Take in the token that `steer` gave, and return the text that can now be shown."""
        if self._is_preamble:
            self._advance_preamble()
            return ""
        self._advance_answer()
        if self._prompt.tools and not self._may_be_call:
            tokenizer = self._model.encoder.tokenizer.backend_tokenizer
            latest = tokenizer.decode(self._answer_tokens[-_CALL_SIGN_TOKENS:], skip_special_tokens=False)
            self._may_be_call = bool(CALL_SIGN.search(latest))
        if self._may_be_call or self._thinking.is_undecided:
            return ""
        piece = self._transcript.fresh_text(self.is_finished)
        self._shown += piece
        return piece

    def finish(self, last_run: Run) -> tuple[str, Result]:
        """Return the text that was held back, and the result."""
        transcript = self._transcript
        text, calls = self._text_and_calls()
        result = Result(
            text,
            "scored",
            truncated=not (self._has_ended_turn or transcript.stopped),
            input_tokens=len(self._prompt.ids),
            output_tokens=len(self._tokens),
            tool_calls=calls,
            reasoning=self._thinking.text,
        )
        if not text:
            detail = "the reply only calls tools" if calls else EMPTY
            return "", replace(result, status="empty_answer", detail=detail)
        held_back = text[len(self._shown) :] if text.startswith(self._shown) else ""
        if self._prompt.unplaced:
            return held_back, replace(result, status="no_context", detail=self._prompt.unplaced)
        if self._prompt.prompt and transcript.text.startswith(text):
            spans = [span for span in transcript.spans if span[0] < len(text)]
            result = replace(result, trace=self._builder.finish(text, spans, last_run))
        return held_back, result

    @property
    def _answer_tokens(self) -> list[int]:
        return self._tokens[self._builder.skipped :]

    def _advance_preamble(self) -> None:
        """Take in a token of thinking or of its tags. The answer starts afresh after it."""
        self.is_finished = len(self._tokens) >= self._reply_limit
        if not self.is_finished:
            self._tokens.append(self._next_token)
        self._builder.restart(len(self._tokens))
        self._transcript = Transcript(self._model.encoder, self._sampling.stop)
        self._may_be_call = False

    def _advance_answer(self) -> None:
        """Take in a token of the answer, or finish at the end of the turn, a length limit or a stop string."""
        transcript = self._transcript
        answer_length = len(self._tokens) - self._builder.skipped
        is_decided = not self._thinking.is_undecided
        self._has_ended_turn = self._next_token in self._model.end_ids
        is_full = len(self._tokens) >= self._reply_limit or (answer_length >= self._answer_limit and is_decided)
        if not (self._has_ended_turn or is_full):
            transcript.add(self._next_token)
        # A stop string can begin inside a token that is kept, and the position after that token is read too.
        is_stopped = transcript.stopped and len(transcript.spans) <= answer_length and is_decided
        self.is_finished = self._has_ended_turn or is_full or is_stopped
        if not self.is_finished:
            self._tokens.append(self._next_token)

    def _text_and_calls(self) -> tuple[str, list[ToolCall]]:
        """Return the answer's text, without its tool calls, and those calls."""
        if self._may_be_call:
            tokenizer = self._model.encoder.tokenizer
            before_answer = self._prompt.ids + self._tokens[: self._builder.skipped]
            text, calls = read_tool_calls(tokenizer, before_answer, self._answer_tokens, self._prompt.tools)
            if calls:
                return text, calls
        return self._transcript.text.rstrip(), []

    def _sample(self, scores: torch.Tensor) -> int:
        sampling = self._sampling
        warpers: list[Any] = [TemperatureLogitsWarper(float(sampling.temperature))]
        if sampling.top_k:
            warpers.append(TopKLogitsWarper(sampling.top_k))
        if sampling.top_p < 1:
            warpers.append(TopPLogitsWarper(sampling.top_p))
        for warper in warpers:
            scores = warper(None, scores)
        probabilities = scores[0].softmax(-1).cpu()
        return int(probabilities.multinomial(1, generator=self._generator))
