"""The memory of a process that only rereads, on Linux: `python -m benchmarks.cost.memory [DTYPE]`."""

import sys

from transformers import AutoTokenizer

from featuregap_rag import Scorer

from ..models import DEFAULT
from .timing import ANSWER, QUESTION, context_of, megabytes

_REREADS = 10
_TOKENS = 500


def main(dtype: str | None = None) -> None:
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT)
    contexts = [context_of(tokenizer, _TOKENS, seed) for seed in range(_REREADS)]
    del tokenizer
    scorer = Scorer.load(dtype=dtype, cache_bytes=0)
    for context in contexts:
        score = scorer.score(QUESTION, context, ANSWER)
        assert score.status == "scored", score.detail
    print(f"Peak {megabytes('VmHWM'):,.0f} MB. Now {megabytes('RssFile'):,.0f} MB are files that the system may drop.")


if __name__ == "__main__":
    main(*sys.argv[1:])
