"""One reply as it is written: which token comes next, what can be shown, when it ends, and what comes of it."""

from dataclasses import replace
from typing import Any

import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from ...sampling import DEFAULT_MAX_NEW_TOKENS, Sampling
from ..encoding import Transcript
from ..model import LanguageModel
from ..runs import Run
from ..task import EMPTY, Result
from ..trace_builder import TraceBuilder
from .thinking import ThinkingTracker
from .tool_calls import CALL_SIGN, read_tool_calls

_TAG_TOKENS = 64  # allowed for the tags around thinking


def most_tokens(sampling: Sampling) -> int:
    """No reply is longer, thinking included."""
    return (sampling.max_new_tokens or DEFAULT_MAX_NEW_TOKENS) + sampling.max_thinking_tokens + _TAG_TOKENS


class Generation:
    """For each pass: `choose` a token, `steer` it, add the pass and that token's statistics to `tape`, `advance`."""

    def __init__(self, model: LanguageModel, tape: TraceBuilder, sampling: Sampling) -> None:
        self._model, self.tape, self._sampling = model, tape, sampling
        self._prompt = prompt = tape.encoded
        self._length = sampling.max_new_tokens or DEFAULT_MAX_NEW_TOKENS
        self._room = min(model.window - len(prompt.ids), most_tokens(sampling))
        budget = min(sampling.max_thinking_tokens, self._room - self._length - _TAG_TOKENS)
        self._thinking = ThinkingTracker(model.encoder.tokenizer, prompt.ending, budget, model.end_ids)
        self._transcript = Transcript(model.encoder, sampling.stop)
        # One a row, so that its neighbours cannot change it.
        self._randomness = None if sampling.seed is None else torch.Generator().manual_seed(sampling.seed)
        self._tokens: list[int] = []
        self._token, self._is_preamble, self._has_ended = 0, False, False
        self._may_be_call, self._shown = False, ""
        self.is_finished = False
        self.is_greedy = not (model.penalties or sampling.temperature)  # then `choose` is the logits' argmax

    def choose(self, logits: torch.Tensor) -> int:
        """The model's next token, from the row's last raw logits."""
        scores = logits[None].to(torch.float32, copy=True)
        if self._model.penalties:
            seen = torch.tensor([self._prompt.ids + self._tokens], device=logits.device)
            scores = self._model.penalties(seen, scores)  # type: ignore[arg-type]
        return self._sample(scores) if self._sampling.temperature else int(scores.argmax())

    def steer(self, token: int) -> int:
        """The token to write: the model's, unless its thinking has to be closed."""
        self._token, self._is_preamble = self._thinking.step(token)
        return self._token

    def advance(self) -> str:
        """Take in the chosen token. Gives the text that can be shown."""
        written = len(self._tokens) - self.tape.skipped
        if self._is_preamble:
            self.is_finished = len(self._tokens) >= self._room
            self._tokens += [] if self.is_finished else [self._token]
            self.tape.restart(len(self._tokens))
            self._transcript, self._may_be_call = Transcript(self._model.encoder, self._sampling.stop), False
            return ""
        transcript, is_undecided = self._transcript, self._thinking.is_undecided
        self._has_ended = self._token in self._model.end_ids
        is_full = len(self._tokens) >= self._room or (written >= self._length and not is_undecided)
        if not (self._has_ended or is_full):
            transcript.add(self._token)
        # A stop string can begin inside a token that is kept, and the position after that token is read too.
        is_stopped = transcript.stopped and len(transcript.spans) <= written and not is_undecided
        self.is_finished = self._has_ended or is_full or is_stopped
        self._tokens += [] if self.is_finished else [self._token]
        if self._prompt.tools and not self._may_be_call:
            latest = self._model.encoder.tokenizer.backend_tokenizer.decode(self._answer_tokens[-4:], False)
            self._may_be_call = bool(CALL_SIGN.search(latest))
        if self._may_be_call or is_undecided:
            return ""
        piece = transcript.fresh_text(self.is_finished)
        self._shown += piece
        return piece

    def finish(self, last: Run) -> tuple[str, Result]:
        """The text that was held back, and the result."""
        prompt, transcript = self._prompt, self._transcript
        text, trace = transcript.text.rstrip(), None
        calls: list[dict[str, Any]] = []
        if self._may_be_call:
            before = prompt.ids + self._tokens[: self.tape.skipped]
            beside, calls = read_tool_calls(self._model.encoder.tokenizer, before, self._answer_tokens, prompt.tools)
            text = beside if calls else text
        result = Result(
            text,
            "scored",
            truncated=not (self._has_ended or transcript.stopped),
            input_tokens=len(prompt.ids),
            output_tokens=len(self._tokens),
            tool_calls=calls,
            reasoning=self._thinking.text,
        )
        if not text:
            return "", replace(result, status="empty_answer", detail="the reply only calls tools" if calls else EMPTY)
        rest = text[len(self._shown) :] if text.startswith(self._shown) else ""
        if prompt.unplaced:
            return rest, replace(result, status="no_context", detail=prompt.unplaced)
        if prompt.prompt and transcript.text.startswith(text):
            trace = self.tape.finish(text, [span for span in transcript.spans if span[0] < len(text)], last)
        return rest, replace(result, trace=trace)

    @property
    def _answer_tokens(self) -> list[int]:
        return self._tokens[self.tape.skipped :]

    def _sample(self, scores: torch.Tensor) -> int:
        sampling = self._sampling
        filters: list = [TemperatureLogitsWarper(float(sampling.temperature))]
        filters += [TopKLogitsWarper(sampling.top_k)] if sampling.top_k else []
        filters += [TopPLogitsWarper(sampling.top_p)] if sampling.top_p < 1 else []
        for narrow in filters:
            scores = narrow(None, scores)
        return int(scores[0].softmax(-1).cpu().multinomial(1, generator=self._randomness))
