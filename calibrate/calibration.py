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
from featuregap_rag.probe.linear import ClaimJudge
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.probe.store import INFO_FILE, ProbeSource, load_probe, probe_files, shipped_probe
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS
from featuregap_rag.score import Writer
from featuregap_rag.text.prompts.prompt import Template

from .data.checks import check_enough, check_rows
from .data.files import Data
from .data.fitted_rows import check_not_the_same, new_rows, record_of
from .data.inputs import PromptSource, read_template, with_passages
from .data.rows import Row
from .fitting.assessment import Assessment, outcomes_of
from .fitting.probes import Recipe, fit_probe
from .graders import make_grader
from .readings.contrasts import contrast_differences
from .readings.examples import Example, grade_answers, read_answers, writer_of
from .readings.extraction import open_reader
from .readings.framing import Framing
from .readings.reader import ModelFacts, Reader
from .report import model_card, render_report
from .report.summary import left_out_counts, outlook, summarise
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
        lines = [*summarise(self.metrics), outlook(self.metrics)]
        for name, why in self.probe.info.left_out.items():
            lines.append(f"The signal {name} is left out: {why}.")
        return "\n".join(line for line in lines if line)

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
    """Return the content of each file in a probe's folder, by name."""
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
    template = read_template(prompt)
    answer_grader = make_grader(grader, judge_url)
    given_probe = None if start_from is None else load_probe(start_from)
    check_outputs(out, report)
    data = read_labelled(rows, columns, needs_context=retriever is None, writer=writer)
    check_rows(data.rows, data.source)
    writer = writer_of(data.rows, writer)
    given_start = given_probe.for_writer(writer) if given_probe else None
    labelled_rows = new_rows(with_passages(data.rows, retriever, data.source), given_start, data.source)
    unlabelled_rows = data.unlabelled(unlabelled, labelled_rows[0].writer or writer)

    if model is None:
        model = LOGPROBS if all(row.logprobs for row in labelled_rows) else DEFAULT_MODEL
    reader = open_reader(model, tokenizer, device, dtype, ray, given_probe)
    start = _probe_to_start_from(given_probe, reader.facts, method, writer)
    claims = start.claims if start and method == "auto" else None
    if pretrain and not given_probe:
        start = None  # of a shipped probe, only what judges the claims is kept
    framing = _framing(template, max_new_tokens, claims)

    results = read_answers([*labelled_rows, *unlabelled_rows], reader, framing)
    labelled_results = results[: len(labelled_rows)]
    unlabelled_results = results[len(labelled_rows) :]
    examples, left_out, refusals = grade_answers(labelled_rows, labelled_results, answer_grader)
    check_not_the_same([example.key for example in examples], given_start, data.source)
    if len(labelled_rows) < len(data.rows):
        left_out["fitted"] = len(data.rows) - len(labelled_rows)
    _check_enough_examples(examples, left_out)

    recipe = Recipe(
        method=method,
        writer=writer,
        framing=framing,
        start=start,
        directions=start.directions if start and method == "auto" else {},
        max_risk=max_risk,
        certify=certify,
        claims=claims,
        tunes_claims=not pretrain,
        unlabelled=[result.reading for result in unlabelled_results if result.reading],
    )
    used_grader = any(row.correct is None for row in labelled_rows)
    facts = outcomes_of(examples, refusals) | {
        "not_random": data.not_random,
        "labelled_by": data.by_models,
        "unlabelled": len(recipe.unlabelled),
        "left_out": left_out,
        "grader": answer_grader.name if used_grader else "labels",
    }
    unlabelled_answers = list(zip(unlabelled_rows, unlabelled_results, strict=True))
    probe, assessment = fit_examples(examples, reader, recipe, facts, unlabelled_answers)

    probe = _with_info(probe, fitted_rows=record_of(labelled_rows, given_start))
    if pretrain:
        probe = _with_info(probe, calibrated=False)
    if given_probe:
        probe = with_companion(probe, given_probe)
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
    """Run the contrasting prompts that the fit needs, fit the probe, and record in it the traffic that it saw.

    Return the probe, and its scores on rows that it was not fitted on.
    """
    differences = {}
    if not recipe.directions:
        differences = contrast_differences(examples, reader, recipe.framing)
    probe, assessment = fit_probe(examples, reader.facts, recipe, differences, facts)
    unscored = {why: count for why, count in facts.get("left_out", {}).items() if why != "fitted"}
    traffic = traffic_of(assessment, probe, unscored, unlabelled)
    return _with_info(probe, traffic=traffic), assessment


def _probe_to_start_from(given: Probe | None, model: ModelFacts, method: Method, writer: Writer) -> Probe | None:
    """Return the user's probe for this writer, checked against the model; or else the shipped one, if there is one."""
    if given is None:
        return shipped_probe(model.fingerprint, method, writer)
    start = given.for_writer(writer)
    check_probe(model.name, model.fingerprint, start)
    return start


def _framing(template: Template, max_new_tokens: int, claims: ClaimJudge | None) -> Framing:
    """Return a framing that reads claim by claim if something judges claims, and else the whole answer."""
    if claims is None:
        return Framing(template, max_new_tokens, reads="whole")
    checker = claims if isinstance(claims, Checker) else None
    return Framing(template, max_new_tokens, reads="claims", checker=checker)


def _with_info(probe: Probe, **changes: Any) -> Probe:
    return replace(probe, info=probe.info.model_copy(update=changes))


def _check_enough_examples(examples: Sequence[Example], left_out: Mapping[str, int]) -> None:
    """Raise if there are too few right or wrong answers, and say then which rows were left out."""
    note = ""
    if left_out:
        note = f" (left out: {left_out_counts(left_out)})"
    check_enough([example.wrong for example in examples], note)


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
