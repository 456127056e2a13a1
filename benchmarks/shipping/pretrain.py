"""Fits the shipped probes with the code of `featuregap pretrain`.

Run `python -m benchmarks.shipping.pretrain [MODEL…] [paper] [large] [prior]`.
"""

import sys
from dataclasses import replace

from featuregap_rag.calibrate.calibration import fit_examples, folder_files
from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.fitting.first_probes import as_pretrained, without
from featuregap_rag.calibrate.fitting.probes import Recipe
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.pretraining import first_probes, train_for
from featuregap_rag.calibrate.readings.examples import make_examples
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.saving import write_together
from featuregap_rag.probe.fingerprint import LOGPROBS
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.store import SHIPPED
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

from ..comparison.experiments import Experiments
from ..comparison.large import judged_split
from ..comparison.reader import BaselineReader
from ..models import DEFAULT, LARGE, OLMO, SMALL, prior, reader_of
from ..sets import SIZES, load
from .examples import CREDITS, public_examples
from .priors import FAMILIES, logprob_probe, priors
from .training import graded_rows

_NAMES = {DEFAULT: "granite-4.0-350m", SMALL: "smollm2-135m", OLMO: "olmo-2-1b"}
_SHARES = {DEFAULT: 1.0, SMALL: 1.0, OLMO: 0.25}  # of the practice set
_RIGHT_KEPT = 0.9  # by the 3B model's threshold; it is so seldom wrong that 0.5 would pass nearly all


def ship(name: str, probe: Probe) -> None:
    """Write the probe, without its companion, to its folder in the package, and print its metrics."""
    folder = SHIPPED / name
    if name != LOGPROBS:
        folder = SHIPPED / f"{name}-{probe.info.method}-{probe.info.writer}"
    files = folder_files(replace(probe, companion=None))
    write_together({folder / file: content for file, content in files.items()})
    print(folder.name, {key: probe.info.metrics.get(key) for key in ("n", "accuracy", "prr", "auroc", "ece")})


def paper(model: str) -> Probe:
    """Return the paper's probe, fitted on public rows. The argument `paper` ships the default model's."""
    framing = Framing(reads="whole")
    rows = []
    for name in SIZES["pretrain"]:
        rows += load(name, "pretrain")
    examples, _ = make_examples(read_rows(rows), reader_of(model), framing, make_grader("match"))
    probe, _ = fit_examples(examples, reader_of(model), Recipe("paper", "self", framing), {"grader": "match"})
    return replace(probe, info=probe.info.model_copy(update={"calibrated": False}))


def large() -> Probe:
    """Return the prior, adapted to the 3B model without `attention`, which is slow. `large` ships it."""
    reader = BaselineReader(LARGE)
    labelled = judged_split(reader).labelled
    start = prior()
    directions = Experiments(reader, labelled, start).directions
    labelled = without(labelled, ["attention"])
    recipe = Recipe("auto", "self", Framing.of(start), start, directions, claims=start.claims, right_kept=_RIGHT_KEPT)
    probe, _ = fit_examples(labelled, reader, recipe, {"grader": "a model's labels, on HotpotQA (Yang et al. 2018)"})
    return as_pretrained(probe, start.claims)


def pretrained(model: str) -> Probe:
    """Return what `featuregap pretrain` writes. Only the default model gets a checker, whose training may be cached."""
    grader = make_grader("match")
    if model != DEFAULT:
        return first_probes(reader_of(model), Framing(), grader, _SHARES[model]).probe
    framing = Framing(checker=train_for((model,), DEFAULT_TEMPLATE, _SHARES[model], [], graded_rows()))
    probe = first_probes(reader_of(model), framing, grader, _SHARES[model], [], read_rows(public_examples())).probe
    return replace(_credited(probe), companion=_credited(probe.companion))


def _credited(probe: Probe) -> Probe:
    metrics = probe.info.metrics | {"examples_from": CREDITS}
    return replace(probe, info=probe.info.model_copy(update={"metrics": metrics}))


def main(name: str) -> None:
    """Fit and ship the probes of one model, or those that `paper`, `large` or `prior` stands for."""
    if name == "paper":
        ship(_NAMES[DEFAULT], paper(DEFAULT))
    elif name == "large":
        ship("smollm3-3b", large())
    elif name == "prior":
        for probe in priors([*FAMILIES]):
            ship("prior", probe)
        ship(LOGPROBS, logprob_probe([*FAMILIES]))
    else:
        probe = pretrained(name)
        ship(_NAMES[name], probe)
        ship(_NAMES[name], probe.companion)


if __name__ == "__main__":
    arguments = sys.argv[1:] or [*_NAMES, "prior"]
    known = [*_NAMES, "prior", "paper", "large"]
    if not set(arguments) <= set(known):
        sys.exit(f"name any of: {', '.join(known)}")
    for argument in arguments:
        main(argument)
