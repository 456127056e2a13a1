"""RAGTruth's answers and their sentences, reread by the default model: `python -m benchmarks.other_writers`."""

from scipy.special import expit

from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.runner import run_tasks
from featuregap_rag.engine.task import Task
from featuregap_rag.signals.reading import PERPLEXITY, read
from featuregap_rag.signals.trace import Trace
from featuregap_rag.text.passages import join_passages
from featuregap_rag.text.prompt import DEFAULT_TEMPLATE
from featuregap_rag.text.words import sentence_spans

from . import store
from .models import DEFAULT, examples_of, shipped
from .quality import calibrated, fitter_of
from .sets import load


def main() -> None:
    start = shipped(DEFAULT, writer="other")
    fitter = fitter_of(examples_of(DEFAULT, load("ragtruth", "calibration")), start)
    probes = {"shipped": start.linear, "calibrated": calibrated(fitter)}
    sources = {PERPLEXITY, *(head.source for linear in probes.values() for head in linear.heads.values())}

    def scores(trace: Trace) -> dict[str, float]:
        reading = read(trace, sources)
        plain = {"length": len(trace.answer), "perplexity": reading[PERPLEXITY][0]}
        return plain | {name: expit(linear.logits([reading]))[0] for name, linear in probes.items()}

    # One pass serves both probes, which two scorers could not share.
    model, found = LanguageModel.load(DEFAULT), []
    rows = [row for row in load("ragtruth", "test") if not row["model"].startswith("gpt")]
    needs = tuple(sources)
    tasks = [
        Task(DEFAULT_TEMPLATE.fill(row["question"], join_passages(row["context"])), needs, row["answer"])
        for row in rows
    ]
    for batch in run_tasks(model, tasks):
        for index, result in batch.items():
            if result.trace is None:
                continue
            row = rows[index]
            about = {"id": row["id"], "writer": row["model"], "passage": f"p{row['group']}"}
            found.append(about | {"sentence": -1, "wrong": not row["correct"]} | scores(result.trace))
            for number, (first, last) in enumerate(sentence_spans(row["answer"])):
                is_marked = any(span["start"] < last and span["end"] > first for span in row["spans"])
                found.append(
                    about | {"sentence": number, "wrong": is_marked} | scores(result.trace.part((first, last)))
                )
    store.save("ragtruth", found)


if __name__ == "__main__":
    main()
