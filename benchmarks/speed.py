"""Cost against plain Transformers: `python -m benchmarks.speed [overhead] [sharing] [calibration] [memory]`."""

import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from featuregap_rag import Scorer
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.text.prompt import DEFAULT_TEMPLATE

from . import plain, store
from .timing import ANSWER, QUESTION, compare, context_of, peak_megabytes

Result = dict[str, Any]

_ROUNDS = {500: 31, 4000: 5}  # by the context's tokens
_ANSWER_TOKENS = 32


def pairs(scorer: Scorer, model: Any, tokenizer: Any, tokens: int) -> dict[str, tuple[Any, Any]]:
    """Our work and its baseline. Bare `generate` is made to write as many tokens as we do, the last one included."""
    context = context_of(tokenizer, tokens)
    messages = DEFAULT_TEMPLATE.fill(QUESTION, context).messages
    reply = scorer.chat(messages, max_new_tokens=_ANSWER_TOKENS)
    assert reply.score.status == "scored", reply.score.detail
    length = reply.output_tokens + (not reply.score.truncated)
    return {
        "answer": (
            partial(scorer.answer, QUESTION, context, max_new_tokens=_ANSWER_TOKENS),
            partial(plain.generate, model, tokenizer, messages, length, exactly=True),
        ),
        "score": (
            partial(scorer.score, QUESTION, context, ANSWER),
            partial(plain.forward, model, tokenizer, messages, ANSWER),
        ),
    }


def overhead(scorer: Scorer, model: Any, tokenizer: Any, rounds: dict[int, int] = _ROUNDS) -> Iterator[Result]:
    for tokens, count in rounds.items():
        for work, (ours, baseline) in pairs(scorer, model, tokenizer, tokens).items():
            yield {"work": work, "tokens": tokens} | compare(ours, baseline, count)


def memory(scorer: Scorer, model: Any, tokenizer: Any, lengths: tuple[int, ...] = (500, 5000)) -> Iterator[Result]:
    for tokens in lengths:
        ours, baseline = map(peak_megabytes, pairs(scorer, model, tokenizer, tokens)["answer"])
        yield {"work": "peak memory", "tokens": tokens, "ours": ours, "baseline": baseline, "ratio": ours / baseline}


def sharing(scorer: Scorer, _model: Any, tokenizer: Any) -> Iterator[Result]:
    for tokens, rounds in ((500, 3), (4000, 1)):
        rows = [(QUESTION, context_of(tokenizer, tokens), f"On day {day}: {ANSWER}") for day in range(5)]
        timed = compare(
            partial(scorer.score_batch, rows), lambda rows=rows: [scorer.score(*row) for row in rows], rounds
        )
        yield {"work": "five answers", "tokens": tokens} | timed
    for tokens in _ROUNDS:
        contexts = [context_of(tokenizer, tokens, seed) for seed in range(8)]
        answer = partial(scorer.answer, QUESTION, max_new_tokens=_ANSWER_TOKENS)
        with ThreadPoolExecutor(len(contexts)) as pool:
            together, in_turn = (partial(_all, mapper, answer, contexts) for mapper in (pool.map, map))
            yield {"work": "eight callers", "tokens": tokens} | compare(together, in_turn, 1)


def _all(mapper: Any, work: Any, items: list[str]) -> list[Any]:
    return list(mapper(work, items))


def calibration(_scorer: Scorer, model: Any, tokenizer: Any) -> Iterator[Result]:
    """The baseline does only the model's passes; ours also grade, fit, cross-validate and fill an empty cache."""
    from featuregap_rag.calibrate import calibrate
    from featuregap_rag.calibrate.data.files import read_rows
    from featuregap_rag.calibrate.readings.contrasts import contrast_tasks
    from featuregap_rag.calibrate.readings.examples import Example
    from featuregap_rag.calibrate.readings.framing import Framing

    from .sets import load
    from .timing import seconds

    rows = load("hotpotqa", "calibration", 64)

    def loop(part: Any) -> None:
        for row in read_rows(part):
            messages = DEFAULT_TEMPLATE.fill(row.question, "\n\n".join(row.context or [])).messages
            answer = plain.generate(model, tokenizer, messages, 96)
            for pair in contrast_tasks(Example(row, answer, False, {}), Framing(), 0).values():
                for task in pair:
                    plain.forward(model, tokenizer, task.prompt.messages, answer, True)

    baseline, ours = 0.0, {}
    for method, half in (("paper", rows[:32]), ("auto", rows[32:])):
        baseline += seconds(partial(loop, half))
        with tempfile.TemporaryDirectory() as os.environ["FEATUREGAP_CACHE"]:
            ours[method] = seconds(partial(calibrate, rows, model, tokenizer=tokenizer, method=method))
    for method, taken in ours.items():
        yield {"work": f"calibrate {method}", "ours": taken, "baseline": baseline, "ratio": taken / baseline}


def main() -> None:
    from .models import MEDIUM

    loaded = LanguageModel.load(MEDIUM)
    model, tokenizer = loaded.module, loaded.encoder.tokenizer
    scorer = Scorer.load(model, tokenizer=tokenizer)
    parts = {
        "overhead": overhead,
        "sharing": sharing,
        "calibration": calibration,
        "memory": memory,
    }  # memory slows malloc
    for name in sys.argv[1:] or parts:
        store.save(f"speed_{name}", list(parts[name](scorer, model, tokenizer)))


if __name__ == "__main__":
    main()
