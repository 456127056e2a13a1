"""Which model goes with a probe, and which probe with a model."""

import os
from pathlib import Path
from typing import Any

from ..errors import FeatureGapError
from ..score import Writer
from .fingerprint import Fingerprint
from .probe import Method, Probe
from .store import INFO_FILE, shipped_probe

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"
WHOSE_ANSWERS = {"self": "the model's own answers", "other": "another writer's answers"}


def model_for(model: Any, probe: Probe | None) -> Any:
    is_path = isinstance(model, str | os.PathLike)
    if is_path and Path(model, INFO_FILE).is_file() and not any(Path(model).glob("*config.json")):
        raise FeatureGapError(f"{os.fspath(model)!r} is a probe, not a model; pass it as probe= or --probe")
    if model is not None:
        return model
    return DEFAULT_MODEL if probe is None or probe.info.model is None else probe.info.model


def check_probe(model: str, fingerprint: Fingerprint, probe: Probe) -> None:
    if probe.fingerprint and (difference := probe.fingerprint.difference(fingerprint)):
        raise FeatureGapError(
            f"the probe was fitted for {probe.info.model or 'another model'}, and {model or 'this model'} differs "
            f"from it in its {difference}; a fine-tune, LoRA or quantised copy needs its own `featuregap calibrate`"
        )


def choose_probes(model: str, fingerprint: Fingerprint, probe: Probe | None, method: Method) -> dict[Writer, Probe]:
    if probe:
        check_probe(model, fingerprint, probe)
        return {"self": probe, "other": probe}
    own = shipped_probe(fingerprint, method, "self")
    if own is None:
        raise FeatureGapError(f"no {method!r} probe ships for {model}; fit one with `featuregap calibrate`")
    return {"self": own, "other": shipped_probe(fingerprint, method, "other") or own}


def writer_warning(probe: Probe, writer: Writer) -> str | None:
    if probe.info.writer == writer:
        return None
    fitted, scored = WHOSE_ANSWERS[probe.info.writer], WHOSE_ANSWERS[writer]
    rows = "with those in an `answer` column" if writer == "other" else "on rows without answers"
    return f"the probe was fitted on {fitted} and now scores {scored}; calibrate {rows}"
