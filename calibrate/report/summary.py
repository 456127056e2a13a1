"""Metrics in plain words, for the terminal, the report and the model card."""

from collections.abc import Iterator, Mapping
from typing import Any

Metrics = Mapping[str, Any]

_LEFT_OUT = {
    "not_attempted": "not attempted",
    "no_context": "without a context",
    "empty_answer": "with an empty answer",
    "too_long": "past the model's window",
    "error": "on which the model failed",
}
_OFTEN_TRUNCATED = 0.1
_WORTHWHILE_GAIN = 0.02  # of PRR


def summarise(metrics: Metrics) -> list[str]:
    return [verdict(metrics), *quality(metrics), *notes(metrics)]


def verdict(metrics: Metrics) -> str:
    wrong = f"{1 - metrics['accuracy']:.0%}"
    if metrics["risk"] is None:
        return f"Answers no question at the threshold {metrics['threshold']:.2f}; {wrong} of all answers are wrong."
    low, high = metrics["intervals"]["risk"]
    return (
        f"Answers {metrics['coverage']:.0%} of questions; {metrics['risk']:.0%} of those are wrong "
        f"(95% interval {low:.0%} to {high:.0%}), against {wrong} of all answers."
    )


def quality(metrics: Metrics) -> Iterator[str]:
    count = metrics["n"]
    if metrics["prr"] is None:
        yield f"All {count} answers are {'right' if metrics['accuracy'] else 'wrong'}, so there is nothing to rank."
        return
    yield (
        f"PRR {figure(metrics, 'prr')}, AUROC {figure(metrics, 'auroc')} and ECE {metrics['ece']:.2f}, "
        f"on {count} answers at the threshold {metrics['threshold']:.2f}."
    )
    if not _is_above_zero(metrics["intervals"]["prr"]):
        yield f"As far as {count} answers can show, this probe is no better than chance."
    for name, called in (("perplexity", "perplexity"), ("pretrained", "the pretrained probe")):
        if baseline := metrics["baselines"].get(name):
            theirs = f"{called} (PRR {baseline['prr']:z.2f})"
            if _is_above_zero(baseline["intervals"]["lead"]):
                yield f"It is better than {theirs}."
            else:
                yield f"As far as {count} answers can show, it ranks them no better than {theirs}."


def notes(metrics: Metrics) -> Iterator[str]:
    if (risk := metrics.get("max_risk")) is not None and metrics["certified"]:
        yield f"Certified: with 95% confidence, at most {100 * risk:g}% of the accepted answers are wrong."
    elif risk is not None:
        yield (
            f"The threshold aims at a risk of {100 * risk:g}%. That is an estimate: the risk above was measured on "
            "rows that had no say in their threshold, and can lie higher. --certify gives a guarantee."
        )
    if left_out := metrics.get("left_out"):
        yield "Left out: " + ", ".join(f"{count} {_LEFT_OUT[why]}" for why, count in left_out.items()) + "."
    if metrics["truncated"] > _OFTEN_TRUNCATED * metrics["n"]:
        yield f"{metrics['truncated']} answers were cut off at the token limit; raise --max-new-tokens."


def outlook(metrics: Metrics) -> str | None:
    """Whether more labels would help."""
    if len(curve := metrics.get("by_labels", [])) < 2:
        return None
    (fewer, before), (more, after) = curve[-2:]
    step = f"From {fewer} labels to {more}, PRR went from {before:z.2f} to {after:z.2f}"
    if after - before >= _WORTHWHILE_GAIN:
        return f"{step}: more labels may help."
    return f"{step}: more labels may not improve the ranking much, but they narrow the intervals."


def figure(metrics: Metrics, name: str) -> str:
    if metrics[name] is None:
        return "–"
    ends = metrics["intervals"].get(name)
    return f"{metrics[name]:z.2f}" + (f" ({ends[0]:z.2f} to {ends[1]:z.2f})" if ends else "")


def _is_above_zero(ends: list[float] | None) -> bool:
    return ends is not None and ends[0] > 0
