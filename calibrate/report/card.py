"""A probe's description, for `featuregap inspect` and for its page on the Hugging Face hub."""

import json
import re
from pathlib import Path

from featuregap_rag.probe.choice import WHOSE_ANSWERS
from featuregap_rag.probe.probe import Probe

from .summary import summarise


def probe_facts(probe: Probe) -> dict[str, str]:
    info = probe.info
    facts = {
        "Probe": probe.id,
        "Model": "any" if info.model is None else info.model,
        "Method": info.method,
        "Fitted on": WHOSE_ANSWERS[info.writer],
        "Reads answers": "claim by claim" if info.reads == "claims" else "whole, with their dress",
        "Calibrated": "yes" if info.calibrated else "no: pretrained, without your data",
        "Graded by": info.metrics.get("grader", "unknown"),
        "Threshold": f"{info.threshold:.3f}",
        "Answer limit": f"{info.max_new_tokens} tokens",
        "Signals": ", ".join(probe.heads),
        "Format": str(info.format_version),
    }
    return facts | {f"No {name}": why for name, why in info.left_out.items()}


def model_card(probe: Probe) -> str:
    model = probe.info.model
    on_hub = model and not Path(model).is_absolute()
    lines = ["---", "library_name: featuregap-rag", "tags: [rag, uncertainty, probe]"]
    lines += [f"base_model: {json.dumps(model)}"] if on_hub else []
    lines += [
        "---",
        f"# Probe {probe.id}",
        "Gives the probability that a RAG answer is wrong. Load it with `featuregap_rag.Scorer.load(probe=…)`, by its "
        "folder or repository id. It is valid for the model, the prompt and the kind of answers below, and holds none "
        "of the rows that it was fitted on.",
        _fenced("\n".join(f"{name}: {value}" for name, value in probe_facts(probe).items())),
    ]
    if probe.info.metrics:
        lines += ["## Measured out of fold", *(f"- {line}" for line in summarise(probe.info.metrics))]
    lines += ["## Prompt", *(_fenced(f"[{turn.role}]\n{turn.content}") for turn in probe.info.template.messages)]
    return "\n".join(lines) + "\n"


def _fenced(text: str) -> str:
    """With a fence longer than any in the text, which therefore stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
