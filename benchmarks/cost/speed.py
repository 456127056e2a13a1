"""What a caller waits for, each beside its baseline in one run: `python -m benchmarks.cost.speed PART [MODEL]`.

PART is `rereads` (500 tokens), `long_rereads` (4,000) or `writing`, and each keeps its results in a file of its own,
apart for processors with bfloat16 and without.
It needs an idle machine, and `llama-bench` on the `PATH` for the rows on llama.cpp.
"""

import gc
import itertools
import re
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from featuregap_rag import Scorer
from featuregap_rag.engine.checking.inputs import CheckerInput
from featuregap_rag.engine.int8 import INT8
from featuregap_rag.engine.kernels import cpu_has_bfloat16
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

from .. import store
from ..models import DEFAULT
from . import encoder, llama_cpp, plain
from .timing import ANSWER, QUESTION, apart, compare, context_of, peak_megabytes, seconds, summary

Result = dict[str, Any]
Rounds = Mapping[int, int]  # by the context's tokens
Timer = Callable[[str], float]  # the seconds that some work takes on a context

_SHORT = 60
_USUAL = 500
_LONG = 4000
_ANSWER_TOKENS = 32
_STREAMS = 8
_STREAMED_TOKENS = 80
_STREAMED_SECONDS = 3.0
_SECOND_ANSWER = "It was boat 14, and the wind blew at 26 knots."
_ESSAY = "Describe each boat that left the quay, one after another, in a long report."


class Bench:
    """Every context is new, so that nothing is found in a cache unless it is meant to be."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.model = scorer._backend._model  # type: ignore[attr-defined]
        self.probe = scorer._backend._responder._probes["other"]  # type: ignore[attr-defined]
        self.tokenizer = self.model.encoder.tokenizer
        self._seeds = itertools.count()
        self.scorer.answer(QUESTION, self.context(_SHORT), max_new_tokens=2)
        self.reread(self.context(_SHORT))

    @property
    def float_dtype(self) -> torch.dtype:
        """What a baseline in plain PyTorch runs in."""
        return torch.float32 if self.model.precision == INT8 else self.model.module.dtype

    def context(self, tokens: int) -> str:
        seed = next(self._seeds)
        return context_of(self.tokenizer, tokens + seed % 16, seed)  # kernels are planned anew for each length

    def reread(self, context: str, answer: str = ANSWER) -> float:
        started = time.perf_counter()
        score = self.scorer.score(QUESTION, context, answer)
        assert score.status == "scored", score.detail
        return time.perf_counter() - started

    def checked_tokens(self, context: str) -> int:
        """Return how many tokens the checker reads in a cold reread."""
        encoded = self.model.encoder.prompt(self.probe.info.template.to_check(QUESTION, [context], []))
        claims = split_claims(ANSWER, QUESTION).claims
        return CheckerInput.of(self.model.encoder, encoded, claims).length

    def plain_pass(self, module: Any) -> Timer:
        """Return a timer of a plain Transformers pass over the prompt and the answer."""

        def timer(context: str) -> float:
            return seconds(partial(apart, plain.forward, module, self.tokenizer, _messages(context), ANSWER))

        return timer

    def encoder_pass(self) -> Timer:
        """Return a timer of the encoder, on our device and on as many tokens as the checker."""
        peer = apart(encoder.random_encoder, self.model.device, self.float_dtype)

        def timer(context: str) -> float:
            return seconds(partial(apart, encoder.classify, peer, self.checked_tokens(context)))

        return timer

    def rereads(self, baselines: Mapping[str, Timer], rounds: Rounds) -> Iterator[Result]:
        """Time a cold reread against each baseline, and another answer on that context against the cold one.

        Every other round runs in reverse, in case the machine's speed drifts.
        """
        for baseline in baselines.values():
            baseline(self.context(_SHORT))  # warms it up
        timers: list[tuple[str, Timer]] = [("ours", self.reread), *baselines.items()]
        for tokens, count in rounds.items():
            taken = defaultdict(list)
            for _ in range(count):
                context = self.context(tokens)
                for work, timer in timers:
                    taken[work].append(timer(context))
                taken["second answer"].append(self.reread(context, _SECOND_ANSWER))
                timers.reverse()
            for work in baselines:
                pairs = list(zip(taken["ours"], taken[work], strict=True))
                yield {"work": work, "tokens": tokens} | summary(pairs)
            pairs = list(zip(taken["second answer"], taken["ours"], strict=True))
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


def _messages(context: str, question: str = QUESTION) -> list[dict[str, str]]:
    return DEFAULT_TEMPLATE.fill(question, context).messages


def _bench_and_baselines(name: str, files: ExitStack) -> tuple[Bench, dict[str, Timer]]:
    """Load the scorer, and what its cold reread is timed against."""
    bench = Bench(Scorer.load(name))
    if name == DEFAULT:
        assert bench.probe.checker, "the default model was not given its shipped checker"
    ours = bench.model
    module = AutoModelForCausalLM.from_pretrained(
        name, revision=ours.revision, dtype=bench.float_dtype, device_map=ours.device
    )
    baselines = {"cold reread": bench.plain_pass(module), "encoder": bench.encoder_pass()}
    if bench.probe.checker and shutil.which("llama-bench"):
        depth = max(bench.probe.checker.layers) + 1
        prompt_seconds = files.enter_context(llama_cpp.of_the_same_shape(ours, depth))
        baselines["llama.cpp"] = lambda context: prompt_seconds(bench.checked_tokens(context))
    return bench, baselines


def rereads(name: str) -> Iterator[Result]:
    with ExitStack() as files:
        bench, baselines = _bench_and_baselines(name, files)
        print(f"Probe {bench.probe.id}, {bench.model.precision}, {torch.get_num_threads()} threads")
        yield from bench.rereads(baselines, {_USUAL: 5})
    yield bench.after_a_stream(3)


def long_rereads(name: str) -> Iterator[Result]:
    with ExitStack() as files:
        bench, baselines = _bench_and_baselines(name, files)
        yield from bench.rereads(baselines, {_LONG: 3})


def writing(name: str) -> Iterator[Result]:
    bench = Bench(Scorer.load(name))
    yield from bench.answers({_USUAL: 7})
    yield bench.behind_a_long_one(5)
    bench = Bench(Scorer.load(name, cache_bytes=0))
    gc.collect()
    yield bench.streams(3)
    yield from bench.memory((_USUAL, _LONG))  # last, since it slows malloc


def main(part: str, name: str = DEFAULT) -> None:
    found = []
    parts = {"rereads": rereads, "long_rereads": long_rereads, "writing": writing}
    for row in parts[part](name):
        print(row, flush=True)
        found.append(row)
    if name == DEFAULT:
        processor = "bfloat16" if cpu_has_bfloat16() else "avx2"
        store.save(f"speed/{processor}/{part}", found)


if __name__ == "__main__":
    main(*sys.argv[1:])
