"""The wait that LangChain's callback adds to a call: `python -m benchmarks.cost.background`.

No model runs. The writer answers at once and the scorer only sleeps, so this is the wait of the callback's own work.
"""

import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnablePassthrough

from featuregap_rag import Score, Scorer
from featuregap_rag.backends.protocol import Backend, ChatRequest, Reply, Request, ScorerInfo, unscored
from featuregap_rag.integrations.langchain import FeatureGapCallback
from featuregap_rag.score import ProbeLabel
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

CALLS = 100
SECONDS_TO_SCORE = 0.2
_LABEL = ProbeLabel(probe_id="sleeping", threshold=0.5, calibrated=False)


class Sleeping(Backend):
    """Takes its time over each answer, and gives no verdict."""

    info = ScorerInfo(
        model="sleeping",
        window=8192,
        max_new_tokens=64,
        supports_tools=False,
        template=DEFAULT_TEMPLATE,
        probes={"self": _LABEL, "other": _LABEL},
    )

    def run(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        time.sleep(SECONDS_TO_SCORE)
        return [unscored(self.info, request, "refused", "slept") for request in requests]

    def stream(self, request: Request | ChatRequest) -> Iterator[Reply]:
        yield from self.run([request])


class Harbour(BaseRetriever):
    """Finds four invented passages of about 200 words each."""

    def _get_relevant_documents(self, query: str, **_: object) -> list[Document]:
        days = [range(first, first + 14) for first in (0, 20, 40, 60)]
        return [Document(" ".join(map(_sentence, some_days))) for some_days in days]


def _sentence(day: int) -> str:
    return f"On day {day} boat {day % 23} left the quay in a light wind with passengers."


def make_chain() -> Runnable:
    def joined(documents: list[Document]) -> str:
        return "\n\n".join(document.page_content for document in documents)

    prompt = ChatPromptTemplate.from_template("Context:\n{context}\n\nQuestion: {question}")
    writer = FakeListChatModel(responses=["Boat 3 left on day 3."])
    return {"context": Harbour() | joined, "question": RunnablePassthrough()} | prompt | writer


def milliseconds_by_call(callbacks: list[FeatureGapCallback]) -> list[float]:
    chain = make_chain()
    times = []
    for day in range(CALLS):
        started = time.perf_counter()
        chain.invoke(f"Which boat left on day {day}?", {"callbacks": [*callbacks]})
        times.append(1000 * (time.perf_counter() - started))
    return times


def milliseconds_with_callback(background: bool) -> list[float]:
    """Time the calls with a callback that logs. Raise unless the scorer saw every answer."""
    scores: list[Score] = []
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "traffic.jsonl")
        callback = FeatureGapCallback(Scorer(Sleeping()), scores.append, log=log, background=background)
        times = milliseconds_by_call([callback])
        callback.flush()
    if [score.detail for score in scores] != ["slept"] * CALLS:
        raise RuntimeError("some answers never reached the scorer")
    return times


def main() -> None:
    cases = {
        "No callback": milliseconds_by_call([]),
        "`background=True`": milliseconds_with_callback(background=True),
        "`background=False`": milliseconds_with_callback(background=False),
    }
    print(f"| {CALLS} calls | Median, ms | 95th percentile, ms |\n|---|---|---|")
    for name, times in cases.items():
        print(f"| {name} | {statistics.median(times):.1f} | {statistics.quantiles(times, n=20)[-1]:.1f} |")


if __name__ == "__main__":
    main()
