"""RAGTruth's answers and their sentences, reread by the default model: `python -m benchmarks.other_writers`."""

from featuregap_rag.signals.reading import PERPLEXITY
from featuregap_rag.text.words import sentence_spans

from . import store
from .models import DEFAULT, examples_of, shipped
from .quality import probe_of
from .sets import load


def main() -> None:
    start = shipped(DEFAULT, writer="other")
    probes = {"shipped": start, "calibrated": probe_of(examples_of(DEFAULT, load("ragtruth", "calibration")), start)}
    rows = {row["id"]: row for row in load("ragtruth", "test") if not row["model"].startswith("gpt")}
    found = []
    for example in examples_of(DEFAULT, list(rows.values())):
        row, reading = rows[example.row.id], example.reading
        about = {"id": row["id"], "writer": row["model"], "passage": f"p{row['group']}"}
        shares = {name: probe.contributions(reading) for name, probe in probes.items()}
        claims = {
            name: probe.sentences(probe.claims(reading), shares[name], example.answer) for name, probe in probes.items()
        }
        plain = {"length": len(example.answer), "perplexity": reading[PERPLEXITY][0]}
        whole = {name: probe.uncertainty(shares[name]) for name, probe in probes.items()}
        found.append(about | {"sentence": -1, "wrong": example.wrong} | plain | whole)
        # The sentences are cut by another rule than the claims, so that dress counts too: as a score of 0.
        spans = (span for span in sentence_spans(example.answer) if any(map(str.isalpha, example.answer[slice(*span)])))
        for number, (first, last) in enumerate(spans):  # a list's "1." is no sentence
            is_marked = any(span["start"] < last and span["end"] > first for span in row["spans"])
            worst = {
                name: max((each.uncertainty for each in some if each.start < last and each.end > first), default=0.0)
                for name, some in claims.items()
            }
            found.append(about | {"sentence": number, "wrong": is_marked, "length": last - first} | worst)
    store.save("ragtruth", found)


if __name__ == "__main__":
    main()
