"""What a caller waits for, each beside its baseline in one run: `python -m benchmarks.cost.speed PART [MODEL]`.

PART is `rereads` or `writing`. It needs an idle machine, and `llama-bench` and `llama-quantize` on
the `PATH` for the rows on llama.cpp.
"""

import gc
import itertools
import re
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from transformers import AutoModelForCausalLM

from featuregap_rag import Scorer
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

from .. import store
from ..models import DEFAULT, MEDIUM
from . import llama_cpp, plain
from .timing import ANSWER, QUESTION, apart, compare, context_of, peak_megabytes, seconds, summary

Result = dict[str, Any]
Rounds = Mapping[int, int]  # by the context's tokens

_SHORT = 60
_USUAL = 500
_LONG = 4000
_ANSWER_TOKENS = 32
_STREAMS = 8
_STREAMED_TOKENS = 80
_STREAMED_SECONDS = 3.0
_ESSAY = "Describe each boat that left the quay, one after another, in a long report."


class Bench:
    """Every context is new, so that nothing is found in a cache unless it is meant to be."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.model = scorer._backend._model  # type: ignore[attr-defined]
        self.tokenizer = self.model.encoder.tokenizer
        self._seeds = itertools.count()
        self.scorer.answer(QUESTION, self.context(_SHORT), max_new_tokens=2)
        self.reread(self.context(_SHORT))

    def context(self, tokens: int) -> str:
        seed = next(self._seeds)
        return context_of(self.tokenizer, tokens + seed % 16, seed)  # kernels are planned anew for each length

    def reread(self, context: str, answer: str = ANSWER) -> float:
        started = time.perf_counter()
        score = self.scorer.score(QUESTION, context, answer)
        assert score.status == "scored", score.detail
        return time.perf_counter() - started

    def rereads(self, module: Any, rounds: Rounds) -> Iterator[Result]:
        """Time a cold reread against a plain pass; then another answer on that context against the cold one."""
        apart(plain.forward, module, self.tokenizer, _messages(self.context(_SHORT)), ANSWER)
        for tokens, count in rounds.items():
            pairs = []

            def ours(tokens: int = tokens, pairs: list = pairs) -> float:
                context = self.context(tokens)
                cold = self.reread(context)
                pairs.append((self.reread(context, "It was boat 14, and the wind blew at 26 knots."), cold))
                return cold

            def theirs(tokens: int = tokens) -> float:
                messages = _messages(self.context(tokens))
                return seconds(partial(apart, plain.forward, module, self.tokenizer, messages, ANSWER))

            yield {"work": "cold reread", "tokens": tokens} | compare(ours, theirs, count)
            yield {"work": "second answer", "tokens": tokens} | summary(pairs)

    def after_a_stream(self, rounds: int) -> Result:
        answer = context_of(self.tokenizer, _STREAMED_TOKENS)
        pieces = re.findall(r"\s*\S+", answer)

        def ours() -> float:
            context = self.context(_USUAL)
            with self.scorer.read_ahead(QUESTION, context) as ahead:
                started = time.perf_counter()
                for count, piece in enumerate(pieces, 1):
                    time.sleep(max(started + _STREAMED_SECONDS * count / len(pieces) - time.perf_counter(), 0))
                    ahead.add(piece)
                return self.reread(context, answer)

        timed = compare(ours, lambda: self.reread(self.context(_USUAL), answer), rounds)
        return {"work": "after a stream", "tokens": _USUAL} | timed

    def writers(self, tokens: int) -> tuple[Any, Any]:
        """Return our writer, and `generate` of as many tokens with the same weights and attention. Call ours first."""
        twin = plain.with_our_kernels(self.model)
        lengths = []

        def ours() -> None:
            reply = self.scorer.chat(_messages(self.context(tokens), _ESSAY), max_new_tokens=_ANSWER_TOKENS)
            assert reply.score.status != "error", reply.score.detail
            lengths.append(reply.output_tokens + (not reply.score.truncated))

        def theirs() -> None:
            apart(plain.generate, twin, self.tokenizer, _messages(self.context(tokens), _ESSAY), lengths[-1])

        return ours, theirs

    def answers(self, rounds: Rounds) -> Iterator[Result]:
        for tokens, count in rounds.items():
            ours, theirs = (partial(seconds, write) for write in self.writers(tokens))
            yield {"work": "answer", "tokens": tokens} | compare(ours, theirs, count)

    def memory(self, lengths: tuple[int, ...]) -> Iterator[Result]:
        """Compare the peak memory of writing. It needs a scorer without a cache."""
        for tokens in lengths:
            ours, theirs = self.writers(tokens)
            peaks = (peak_megabytes(ours), peak_megabytes(theirs))
            yield {"work": "peak memory", "tokens": tokens} | summary([peaks])

    def streams(self, rounds: int) -> Result:
        """Time streams at once against the same ones in turn. It needs a scorer without a cache."""

        def streamed(contexts: list[str], threads: int) -> float:
            stream = partial(self.scorer.stream, _ESSAY, max_new_tokens=_ANSWER_TOKENS)
            with ThreadPoolExecutor(threads) as pool:
                return seconds(lambda: list(pool.map(lambda context: list(stream(context)), contexts)))

        groups = [[self.context(_SHORT) for _ in range(_STREAMS)] for _ in range(rounds)]
        pairs = [(streamed(contexts, _STREAMS), streamed(contexts, 1)) for contexts in groups]
        return {"work": "eight streams", "tokens": _SHORT} | summary(pairs)

    def behind_a_long_one(self, rounds: int) -> Result:
        alone = [self.reread(self.context(_SHORT)) for _ in range(rounds)]
        behind = []
        with ThreadPoolExecutor(1) as pool:
            long = pool.submit(self.reread, self.context(_LONG))
            for taken in alone:
                time.sleep(taken * 3)
                waited = self.reread(self.context(_SHORT))
                if not long.done():
                    behind.append((waited, taken))
            long.result()
        return {"work": "behind a long one", "tokens": _SHORT} | summary(behind)

    def beside_llama_cpp(self, rounds: Rounds) -> Iterator[Result]:
        with llama_cpp.converted(self.model) as prompt_seconds:
            for tokens, count in rounds.items():
                length = len(plain.prompt_ids(self.model.module, self.tokenizer, _messages(self.context(tokens)))[0])
                theirs = partial(prompt_seconds, length + self.model.encoder.count(ANSWER))
                timed = compare(lambda tokens=tokens: self.reread(self.context(tokens)), theirs, count)
                yield {"work": "llama.cpp", "tokens": tokens} | timed


def _messages(context: str, question: str = QUESTION) -> list[dict[str, str]]:
    return DEFAULT_TEMPLATE.fill(question, context).messages


def rereads(name: str) -> Iterator[Result]:
    bench = Bench(Scorer.load(name))
    module = AutoModelForCausalLM.from_pretrained(name, dtype=bench.model.module.dtype, device_map=bench.model.device)
    yield from bench.rereads(module, {_USUAL: 7, _LONG: 2})
    yield bench.after_a_stream(5)


def writing(name: str) -> Iterator[Result]:
    bench = Bench(Scorer.load(name))
    yield from bench.answers({_USUAL: 7})
    yield bench.behind_a_long_one(5)
    if name == DEFAULT and shutil.which("llama-bench"):
        yield from Bench(Scorer.load(MEDIUM)).beside_llama_cpp({_USUAL: 5})
    bench = Bench(Scorer.load(name, cache_bytes=0))
    gc.collect()
    yield bench.streams(3)
    yield from bench.memory((_USUAL, _LONG))  # last, since it slows malloc


def main(part: str, name: str = DEFAULT) -> None:
    found = []
    for row in {"rereads": rereads, "writing": writing}[part](name):
        print(row, flush=True)
        found.append(row)
    if name == DEFAULT:
        store.save(f"speed_{part}", found)


if __name__ == "__main__":
    main(*sys.argv[1:])
