"""Metrics in plain words, for the terminal, the report and the model card."""

from collections.abc import Iterator, Mapping
from typing import Any

Metrics = Mapping[str, Any]

_LEFT_OUT = {
    "not_attempted": "not attempted",
    "no_context": "without a context",
    "empty_answer": "with an empty answer",
    "too_long": "past the model's window",
    "unlabelled": "without a label",
    "fitted": "that the given probe was fitted on",
    "language": "in a language that the model reads too poorly",
    "error": "on which the model failed",
}
_OFTEN_TRUNCATED = 0.1
_WORTHWHILE_GAIN = 0.02  # of PRR


def summarise(metrics: Metrics) -> list[str]:
    return [headline(metrics), *plain_facts(metrics), *perfect_judge(metrics), *quality(metrics), *notes(metrics)]


def headline(metrics: Metrics) -> str:
    """Return the two mistakes in a hundred. They follow from the figures that every stored probe has."""
    if not metrics["n"]:
        return "Every answer is a refusal, so there is nothing to score."
    right = _answer_accuracy(metrics)
    wrong_passed = metrics["coverage"] * (metrics["risk"] or 0)
    right_withheld = right - (metrics["coverage"] - wrong_passed)
    rates = {
        "right_withheld": right_withheld / right if right > 0 else None,
        "wrong_passed": wrong_passed / (1 - right) if right < 1 else None,
    }
    return f"{_mistakes(rates).capitalize()}."


def plain_facts(metrics: Metrics) -> Iterator[str]:
    """Yield what a team should read before any measure of the ranking."""
    if metrics["n"]:
        yield _coverage(metrics)
    yield from _outcomes(metrics)
    yield from _named_judge(metrics)
    for model, count in metrics.get("labelled_by", {}).items():
        yield f"{count} of the labels are model-labelled, by {model}: the figures show agreement with that model."


def perfect_judge(metrics: Metrics) -> Iterator[str]:
    for step in metrics.get("with_perfect_judge", []):
        yield f"At best, with a judge on {step['share']:.0%} of the answers: {_mistakes(step)}."


def in_a_hundred(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:z.0f}"


def _mistakes(rates: Metrics) -> str:
    parts = []
    if rates["right_withheld"] is not None:
        parts.append(f"of 100 right answers, {in_a_hundred(rates['right_withheld'])} are withheld")
    if rates["wrong_passed"] is not None:
        parts.append(f"of 100 wrong answers, {in_a_hundred(rates['wrong_passed'])} pass")
    return "; ".join(parts)


def _named_judge(metrics: Metrics) -> Iterator[str]:
    tried = metrics.get("with_judge")
    if not tried:
        return
    model = tried["model"]
    yield f"With {model} on {100 * tried['share']:g}% of the answers: {_mistakes(tried)}."
    effect = "it helps here" if tried["judge_agrees"] > tried["probe_agrees"] else "it does not help here"
    yield (
        f"Of the {tried['judged']} that it judged, it agrees with {tried['judge_agrees']} labels and the probe with "
        f"{tried['probe_agrees']}, so {effect}."
    )
    if tried["failed"]:
        yield f"It failed on {tried['failed']} more, where the probe's verdict stands."
    if model in metrics.get("labelled_by", {}):
        yield "It is measured against its own labels, which flatters it."


def _coverage(metrics: Metrics) -> str:
    wrong = f"{1 - _answer_accuracy(metrics):.0%}"
    if metrics["risk"] is None:
        return f"Answers no question at the threshold {metrics['threshold']:.2f}; {wrong} of all answers are wrong."
    low, high = metrics["intervals"]["risk"]
    return (
        f"Answers {metrics['coverage']:.0%} of questions; {metrics['risk']:.0%} of those are wrong "
        f"(95% interval {low:.0%} to {high:.0%}), against {wrong} of all answers."
    )


def _outcomes(metrics: Metrics) -> Iterator[str]:
    counts = metrics.get("outcomes", {})
    if counts.get("rightly_refused") or counts.get("needlessly_refused"):
        yield (
            "{right} right answers, {wrong} wrong ones, {rightly_refused} right refusals (the context holds no answer) "
            "and {needlessly_refused} needless refusals: {:.0%} right in all.".format(metrics["accuracy"], **counts)
        )


def quality(metrics: Metrics) -> Iterator[str]:
    count = metrics["n"]
    if metrics["prr"] is None:
        if count:
            kind = "right" if _answer_accuracy(metrics) else "wrong"
            yield f"All {count} answers are {kind}, so there is nothing to rank."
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
    risk = metrics.get("max_risk")
    if risk is not None and metrics["certified"]:
        yield f"Certified: with 95% confidence, at most {100 * risk:g}% of the accepted answers are wrong."
    elif risk is not None:
        yield (
            f"The threshold aims at a risk of {100 * risk:g}%. That is an estimate: the risk above was measured on "
            "rows that had no say in their threshold, and can lie higher. --certify gives a guarantee."
        )
    if metrics.get("not_random"):
        yield f"{metrics['not_random']} more labels are set aside, since their rows were not drawn at random."
    yield from _tuning(metrics)
    if unlabelled := metrics.get("unlabelled"):
        yield f"{unlabelled} unlabelled rows helped to set the signals' scales and the record to tell drift by."
    if left_out := metrics.get("left_out"):
        yield f"Left out: {left_out_counts(left_out)}."
    if metrics["truncated"] > _OFTEN_TRUNCATED * metrics["n"]:
        yield f"{metrics['truncated']} answers were cut off at the token limit; raise --max-new-tokens."


def left_out_counts(left_out: Mapping[str, int]) -> str:
    """Return in words how many rows were left out for each reason."""
    return ", ".join(f"{count} {_LEFT_OUT[why]}" for why, count in left_out.items())


def _tuning(metrics: Metrics) -> Iterator[str]:
    if metrics.get("tuned_to_marks"):
        yield "The scores of sentences are tuned to those that were marked as wrong."
    if metrics.get("checker_tuned"):
        yield "The checker was tuned to these labels, since that ranked held-out rows better."
    elif "checker_tuned" in metrics:
        yield "The checker was not tuned to these labels, since that ranked held-out rows no better."
    if metrics.get("checker_tuned_before"):
        yield "It started from a checker that earlier labels had tuned."


def outlook(metrics: Metrics) -> str | None:
    """Whether more labels would help."""
    curve = metrics.get("by_labels", [])
    if len(curve) < 2:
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


def _answer_accuracy(metrics: Metrics) -> float:
    """Stored probes may know only the one figure, which then leaves refusals out."""
    return metrics.get("answer_accuracy", metrics["accuracy"])


def _is_above_zero(ends: list[float] | None) -> bool:
    return ends is not None and ends[0] > 0
