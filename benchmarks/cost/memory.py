"""The memory of a process that only rereads, on Linux: `python -m benchmarks.cost.memory [DTYPE]`.

It reads real documents, since each new word brings more of the embeddings into memory.
"""

import sys

from featuregap_rag import Scorer

from ..sets import load
from .timing import megabytes

_ROWS = 200


def main(dtype: str | None = None) -> None:
    rows = load("natural", "calibration", _ROWS)
    scorer = Scorer.load(dtype=dtype, cache_bytes=0)
    for row in rows:
        score = scorer.score(row["question"], row["context"], row["answer"])
        assert score.status == "scored", score.detail
    print(f"Peak {megabytes('VmHWM'):,.0f} MB. Now {megabytes('RssFile'):,.0f} MB are files that the system may drop.")


if __name__ == "__main__":
    main(*sys.argv[1:])
