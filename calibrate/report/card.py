"""A probe's description, for `featuregap inspect` and for its page on the Hugging Face hub."""

import json
import re
from pathlib import Path

from featuregap_rag.probe.choice import WHOSE_ANSWERS
from featuregap_rag.probe.fingerprint import LOGPROBS
from featuregap_rag.probe.probe import Probe, ProbeInfo

from ..fitting.probes import has_tuned_checker
from .summary import summarise

_PRACTICE_SET = "the practice set, whose documents are invented, model-written and model-labelled"


def probe_facts(probe: Probe) -> dict[str, str]:
    """What does not apply to this probe is left out."""
    info = probe.info
    companion = probe.companion
    is_local = info.model != LOGPROBS
    model = "any local model" if info.model is None else info.model or "a model without a name"
    prompts = "any, in which the question and passages are found" if info.any_prompt else "only the one below"
    facts = {
        "Probe": probe.id,
        "Model": model if is_local else "none: it reads the log-probabilities that a server gives",
        "Revision": info.revision,
        "Method": info.method,
        "Fitted on": WHOSE_ANSWERS[info.writer] if is_local else "answers with their writer's log-probabilities",
        "Companion": companion and f"{companion.id}, for {WHOSE_ANSWERS[companion.info.writer]}",
        "Reads answers": "claim by claim" if info.reads == "claims" else "whole, with their manners and markup",
        "Checker": _checker(probe),
        "Prompts": is_local and prompts,
        "Languages": _languages(info, is_read=True),
        "Reads too poorly": _languages(info, is_read=False),
        "Calibrated": "yes" if info.calibrated else "no: it is a start for `featuregap calibrate`",
        "Pretrained with": _is_from_practice(info) and _PRACTICE_SET,
        "Also trained on": _examples(info),
        "Graded by": info.metrics.get("grader"),
        "Threshold": f"{info.threshold:.3f}",
        "Answer limit": is_local and f"{info.max_new_tokens} tokens",
        "Signals": ", ".join(probe.heads),
        "Format": str(info.format_version),
    }
    facts |= {f"No {name}": why for name, why in info.left_out.items()}
    return {name: value for name, value in facts.items() if isinstance(value, str) and value}


def prompt_turns(probe: Probe) -> list[str]:
    """A probe for log-probabilities prompts no model."""
    turns = () if probe.info.model == LOGPROBS else probe.info.template.messages
    return [f"[{turn.role}]\n{turn.content}" for turn in turns]


def model_card(probe: Probe) -> str:
    model = probe.info.model
    on_hub = model and model != LOGPROBS and not Path(model).is_absolute()
    load = "from_logprobs" if model == LOGPROBS else "load"
    lines = ["---", "library_name: featuregap-rag", "tags: [rag, uncertainty, probe]"]
    lines += [f"base_model: {json.dumps(model)}"] if on_hub else []
    lines += [
        "---",
        f"# Probe {probe.id}",
        f"Gives the probability that a RAG answer is wrong. Load it with `featuregap_rag.Scorer.{load}(probe=…)`, by "
        "its folder or repository id. It is valid for what is listed below, and holds none of the rows that it was "
        "fitted on.",
        _fenced("\n".join(f"{name}: {value}" for name, value in probe_facts(probe).items())),
    ]
    if probe.info.metrics:
        lines += ["## Measured out of fold", *(f"- {line}" for line in summarise(probe.info.metrics))]
    if probe.checker and on_hub and not probe.info.calibrated:
        command = f"featuregap pretrain --model {model} --out probe"
        command += " --examples FILE" if _examples(probe.info) else ""
        lines += ["## To make it again", "Run this, with any flags that it was made with:", _fenced(command)]
    if turns := prompt_turns(probe):
        lines += ["## Prompt", *map(_fenced, turns)]
    return "\n".join(lines) + "\n"


def _checker(probe: Probe) -> str | None:
    if not probe.checker:
        return None
    parts = f"an adapter and a token head, up to layer {max(probe.checker.layers) + 1}"
    if not probe.info.calibrated:
        return parts
    tuned = "tuned to labels" if has_tuned_checker(probe) else "not tuned"
    return f"{parts}; {tuned}"


def _examples(info: ProbeInfo) -> str | None:
    """A shipped probe says whose they are."""
    count = info.metrics.get("examples")
    return count and f"{count:,} examples {info.metrics.get('examples_from', 'that it was given')}"


def _languages(info: ProbeInfo, is_read: bool) -> str:
    """A probe that records none was pretrained in English, or calibrated in whatever its user speaks."""
    tried = info.languages or ({} if info.calibrated else {"en": True})
    return ", ".join(sorted(code for code, reads in tried.items() if reads == is_read))


def _is_from_practice(info: ProbeInfo) -> bool:
    """The prior and the probe for log-probabilities, which pool several models' practice, keep no metrics."""
    return not info.calibrated and (not info.metrics or "practice set" in info.metrics.get("grader", ""))


def _fenced(text: str) -> str:
    """With a fence longer than any in the text, which therefore stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
