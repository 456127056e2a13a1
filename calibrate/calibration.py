"""`calibrate`: from a user's rows to a probe, a model card and a report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from featuregap_rag.engine.task import Result
from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.choice import DEFAULT_MODEL, check_probe, with_companion
from featuregap_rag.probe.fingerprint import LOGPROBS
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.probe.store import INFO_FILE, ProbeSource, load_probe, probe_files, shipped_probe
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS
from featuregap_rag.score import Writer

from .data.checks import check_enough, check_rows
from .data.files import Data
from .data.inputs import PromptSource, read_template, with_passages
from .data.rows import Row
from .fitting.assessment import Assessment, outcomes_of
from .fitting.probes import Recipe, fit_probe
from .graders import make_grader
from .readings.contrasts import contrast_differences
from .readings.examples import Example, grade_answers, read_answers, writer_of
from .readings.extraction import open_reader
from .readings.framing import Framing
from .readings.reader import Reader
from .report import model_card, render_report
from .report.summary import outlook, summarise
from .saving import check_outputs, free_path, sealed, write_together
from .traffic.drift import traffic_of
from .traffic.labels import read_labelled

_CARD_FILE = "README.md"


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` and `pretrain` return."""

    probe: Probe  # `Scorer.load(probe=calibration.probe)` uses it at once
    _assessment: Assessment

    @property
    def metrics(self) -> dict[str, Any]:
        """Such as `prr`, `auroc`, `coverage` and `risk`. Each figure is out of fold or held out."""
        return self.probe.info.metrics

    @property
    def summary(self) -> str:
        """The metrics in plain words, as the command prints them."""
        gaps = [f"The signal {name} is left out: {why}." for name, why in self.probe.info.left_out.items()]
        return "\n".join(filter(None, [*summarise(self.metrics), outlook(self.metrics), *gaps]))

    def save(self, out: str | os.PathLike[str], report: str | os.PathLike[str] | None = None) -> None:
        """Write the probe's folder, which holds none of the rows, and the report, which quotes some.

        The folder keeps its probe for the other kind of writer. An edited `README.md` stays, beside `README-2.md`.
        """
        check_outputs(out, report)
        folder = Path(out)
        probe = self.probe
        if (folder / INFO_FILE).exists():
            probe = with_companion(probe, load_probe(folder))
        files = {}
        for name, content in folder_files(probe).items():
            path = folder / name
            if name == _CARD_FILE:
                path = free_path(path)
            files[path] = sealed(path, content)
        private = []
        if report is not None:
            page = render_report(self._assessment, self.metrics, self.probe)
            files[Path(report)] = sealed(Path(report), page.encode())
            private.append(Path(report))
        write_together(files, private)


def folder_files(probe: Probe) -> dict[str, bytes]:
    return probe_files(probe) | {_CARD_FILE: model_card(probe).encode()}


def calibrate(
    rows: Data,
    model: Any = None,
    out: str | os.PathLike[str] | None = None,
    *,
    method: Method = "auto",
    prompt: PromptSource | None = None,
    max_risk: float | None = None,
    certify: bool = False,
    max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
    grader: str = "match",
    judge_url: str | None = None,
    retriever: Any = None,
    columns: Mapping[str, str] | None = None,
    writer: Writer | None = None,
    start_from: ProbeSource | None = None,
    pretrain: bool = False,
    unlabelled: int = 128,
    report: str | os.PathLike[str] | None = None,
    tokenizer: Any = None,
    device: str | None = None,
    dtype: Any = None,
    ray: bool = False,
) -> Calibration:
    """Fit a probe to `rows`, a file or dictionaries. The arguments are the flags of `featuregap calibrate`.

    Without `model`, rows that all have `logprobs` fit a probe for `Scorer.from_logprobs`, and others the default model.
    `pretrain=True` starts from no probe, as `featuregap pretrain DATA` does. Everything that can be checked without the
    model is checked before it loads.
    """
    _check_options(method, max_risk, certify, max_new_tokens, unlabelled)
    template, judge = read_template(prompt), make_grader(grader, judge_url)
    given = None if start_from is None else load_probe(start_from)
    check_outputs(out, report)
    labelled = read_labelled(rows, columns, needs_context=retriever is None, writer=writer)
    source, read = labelled.source, labelled.rows
    check_rows(read, source)
    wrote = writer_of(read, writer)
    read = with_passages(read, retriever, source)
    rest = labelled.unlabelled(unlabelled, read[0].writer or wrote)

    if model is None:
        model = LOGPROBS if all(row.logprobs for row in read) else DEFAULT_MODEL
    reader = open_reader(model, tokenizer, device, dtype, ray, given)
    start = None
    if given:
        start = given.for_writer(wrote)
        check_probe(reader.facts.name, reader.facts.fingerprint, start)
    elif not pretrain:
        start = shipped_probe(reader.facts.fingerprint, method, wrote)
    source_of_claims = start or shipped_probe(reader.facts.fingerprint, method, wrote)
    claims = source_of_claims.claims if source_of_claims and method == "auto" else None
    checker = claims if isinstance(claims, Checker) else None
    framing = Framing(template, max_new_tokens, "claims" if claims else "whole", checker=checker)
    results = read_answers([*read, *rest], reader, framing)
    examples, left_out, refusals = grade_answers(read, results[: len(read)], judge)
    others = list(zip(rest, results[len(read) :], strict=True))
    gaps = ", ".join(f"{count} {why}" for why, count in left_out.items())
    check_enough([each.wrong for each in examples], f" (left out: {gaps})" if gaps else "")
    graded_by = judge.name if any(row.correct is None for row in read) else "labels"
    directions = start.directions if start and method == "auto" else {}
    readings = [each.reading for _, each in others if each.reading]
    recipe = Recipe(method, wrote, framing, start, directions, max_risk, certify, claims, not pretrain, readings)
    facts = outcomes_of(examples, refusals) | {"not_random": labelled.not_random, "unlabelled": len(readings)}
    probe, assessment = fit_examples(
        examples, reader, recipe, facts | {"left_out": left_out, "grader": graded_by}, others
    )
    if pretrain:
        probe = replace(probe, info=probe.info.model_copy(update={"calibrated": False}))
    if given:
        probe = with_companion(probe, given)
    calibration = Calibration(probe, replace(assessment, refusals=refusals))
    if out is not None:
        calibration.save(out, report)
    return calibration


def fit_examples(
    examples: Sequence[Example],
    reader: Reader,
    recipe: Recipe,
    facts: dict[str, Any],
    unlabelled: Sequence[tuple[Row, Result]] = (),
) -> tuple[Probe, Assessment]:
    """Runs the contrasting prompts that the fit needs, and records the traffic that it saw."""
    differences = {} if recipe.directions else contrast_differences(examples, reader, recipe.framing)
    probe, assessment = fit_probe(examples, reader.facts, recipe, differences, facts)
    traffic = traffic_of(assessment, probe, facts.get("left_out", {}), unlabelled)
    return replace(probe, info=probe.info.model_copy(update={"traffic": traffic})), assessment


def _check_options(method: str, max_risk: float | None, certify: bool, max_new_tokens: int, unlabelled: int) -> None:
    if method not in get_args(Method):
        raise FeatureGapError(f"the method must be auto or paper, not {method!r}")
    if max_risk is not None and not 0 < max_risk < 1:
        raise FeatureGapError(f"--max-risk is a share between 0 and 1, such as 0.1, not {max_risk:g}")
    if certify and max_risk is None:
        raise FeatureGapError("--certify needs --max-risk")
    if max_new_tokens < 1:
        raise FeatureGapError("--max-new-tokens must be at least 1")
    if unlabelled < 0:
        raise FeatureGapError("--unlabelled is a number of rows, or 0 for none")
