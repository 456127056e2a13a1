"""Which model goes with a probe, and which probe with a model."""

import json
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ..errors import FeatureGapError
from ..score import Writer
from ..text.language import Language
from .fingerprint import LOGPROBS, Fingerprint
from .probe import Method, Probe
from .store import INFO_FILE, SHIPPED, shipped_probe

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"
WHOSE_ANSWERS = {"self": "the model's own answers", "other": "another writer's answers"}


def model_for(model: Any, probe: Probe | None) -> Any:
    is_path = isinstance(model, str | os.PathLike)
    if is_path and Path(model, INFO_FILE).is_file() and not any(Path(model).glob("*config.json")):
        raise FeatureGapError(f"{os.fspath(model)!r} is a probe, not a model; pass it as probe= or --probe")
    if model is not None:
        return model
    return DEFAULT_MODEL if probe is None or probe.info.model is None else probe.info.model


def revision_for(model: Any, probe: Probe | None) -> str | None:
    """The commit that the probe, or those shipped for this name, were fitted on: a later one might not match them."""
    if not isinstance(model, str):
        return None
    if probe and probe.info.model:
        fitted = [(probe.info.model, probe.info.revision)]
    else:
        shipped = (json.loads(path.read_bytes()) for path in sorted(SHIPPED.glob(f"*/{INFO_FILE}")))
        fitted = [(info["model"] or "", info.get("revision")) for info in shipped]
    return next((revision for name, revision in fitted if revision and name.lower() == model.lower()), None)


def check_probe(model: str, fingerprint: Fingerprint, probe: Probe) -> None:
    if (probe.info.model == LOGPROBS) != (model == LOGPROBS):
        fitted = "a writer's log-probabilities" if model != LOGPROBS else probe.info.model or "a local model"
        load = "Scorer.from_logprobs" if model != LOGPROBS else "Scorer.load"
        raise FeatureGapError(f"the probe was fitted for {fitted}, and not for {model}; open it with {load}")
    if probe.fingerprint and (difference := probe.fingerprint.difference(fingerprint)):
        raise FeatureGapError(
            f"the probe was fitted for {probe.info.model or 'another model'}, and {model or 'this model'} differs "
            f"from it in its {difference}; a fine-tune, LoRA or quantised copy needs its own `featuregap calibrate`"
        )


def choose_probes(model: str, fingerprint: Fingerprint, probe: Probe | None, method: Method) -> dict[Writer, Probe]:
    """Return the probe that scores each writer's answers."""
    if probe:
        check_probe(model, fingerprint, probe)
        return {writer: _probe_for(writer, probe, fingerprint) for writer in get_args(Writer)}
    own = shipped_probe(fingerprint, method, "self")
    if own is None:
        raise FeatureGapError(f"no {method!r} probe ships for {model}; fit one with `featuregap calibrate`")
    return {"self": own, "other": _shipped_for("other", method, fingerprint)}


def _probe_for(writer: Writer, probe: Probe, fingerprint: Fingerprint) -> Probe:
    """Return the part of `probe` that was fitted on this writer or, if it has none, the shipped probe that was."""
    part = probe.for_writer(writer)
    if part.info.writer == writer or part.info.model == LOGPROBS:
        return part
    shipped = _shipped_for(writer, probe.info.method, fingerprint)
    app_settings = {"template": probe.info.template, "max_new_tokens": probe.info.max_new_tokens}
    return replace(shipped, info=shipped.info.model_copy(update=app_settings))


def _shipped_for(writer: Writer, method: Method, fingerprint: Fingerprint) -> Probe:
    """Return the shipped probe that was fitted on this writer: that of `method` if there is one, and else `auto`'s."""
    shipped = shipped_probe(fingerprint, method, writer) or shipped_probe(fingerprint, "auto", writer)
    assert shipped is not None  # the prior suits any model
    return shipped


def with_companion(probe: Probe, earlier: Probe) -> Probe:
    """Return `probe` with what `earlier` holds for the other kind of writer, if both are for the same model."""
    if probe.info.model == LOGPROBS or not (probe.fingerprint and earlier.fingerprint):
        return probe
    if earlier.info.model == LOGPROBS or probe.fingerprint.difference(earlier.fingerprint):
        return probe
    companion = earlier.for_writer("other" if probe.info.writer == "self" else "self")
    if companion.info.writer == probe.info.writer:
        return probe
    if probe.companion and not companion.info.calibrated:  # only a calibrated probe displaces another
        return probe
    return replace(probe, companion=replace(companion, companion=None))


def prior_warning(probe: Probe, model: str) -> str | None:
    if probe.info.model is not None:
        return None
    command = f"featuregap pretrain --model {shlex.quote(model or 'MODEL')} --out probe"
    lack = f"no probe ships for {model or 'this model'} on {WHOSE_ANSWERS[probe.info.writer]}"
    return f"{lack}, so the generic prior scores them; for a better one, run `{command}`"


def poorly_read(probe: Probe, language: Language) -> Language | None:
    """Return the context's or the question's language, if the probe records that its model reads it too poorly."""
    tried = probe.info.languages or {}
    for code in (language.code, language.asked_in):
        if tried.get(code) is False:
            return Language(code)
    return None


def language_warning(probe: Probe, language: Language) -> str | None:
    """Probes that record no languages were pretrained in English, and calibrated in whatever their user speaks."""
    tried = probe.info.languages
    if tried is None and probe.info.calibrated:
        return None
    if language.code in (tried or ["en"]):
        return None
    return f"the probe was never tried in {language.name}, so its score may mean little; calibrate it on your rows"
