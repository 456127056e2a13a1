"""`evaluate`: how a probe does on graded rows."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from featuregap_rag.errors import FeatureGapError, FeatureGapWarning
from featuregap_rag.probe.choice import choose_probes, model_for, writer_warning
from featuregap_rag.probe.probe import Method
from featuregap_rag.probe.store import ProbeSource, load_probe, shipped_probe
from featuregap_rag.score import Writer

from .data.checks import check_gradable
from .data.files import Data
from .data.inputs import with_passages
from .fitting.assessment import Assessment, digest_of, outcomes_of, without_answers
from .graders import make_grader
from .readings.examples import grade_answers, read_answers, writer_of
from .readings.extraction import open_reader
from .readings.framing import Framing
from .report import render_report
from .saving import check_page, write_page
from .traffic.labels import read_labelled


def evaluate(
    rows: Data,
    probe: ProbeSource | None = None,
    model: Any = None,
    *,
    method: Method = "auto",
    grader: str = "match",
    judge_url: str | None = None,
    retriever: Any = None,
    columns: Mapping[str, str] | None = None,
    writer: Writer | None = None,
    report: str | os.PathLike[str] | None = None,
    tokenizer: Any = None,
    device: str | None = None,
    dtype: Any = None,
    ray: bool = False,
) -> dict[str, Any]:
    """The metrics that `featuregap evaluate --json` prints. Without `probe`, the model's shipped one is measured."""
    judge = make_grader(grader, judge_url)
    if report is not None:
        check_page(Path(report))
    labelled = read_labelled(rows, columns, needs_context=retriever is None, writer=writer)
    source, read = labelled.source, labelled.rows
    check_gradable(read, source)
    wrote = writer_of(read, writer)
    given = None if probe is None else load_probe(probe)
    read = with_passages(read, retriever, source)

    reader = open_reader(model_for(model, given), tokenizer, device, dtype, ray, given)
    fingerprint = reader.facts.fingerprint
    chosen = choose_probes(reader.facts.name, fingerprint, given, method)[wrote]
    info = chosen.info
    examples, left_out, refusals = grade_answers(read, read_answers(read, reader, Framing.of(chosen)), judge)
    if not (examples or refusals):
        raise FeatureGapError(f"no row of {source} could be scored and graded: {left_out}")
    if warning := writer_warning(chosen, wrote):
        warnings.warn(warning, FeatureGapWarning, stacklevel=2)
    if info.metrics.get("rows_digest") == digest_of(examples):
        warnings.warn("the probe was fitted on these very rows, so its figures flatter it", FeatureGapWarning, 2)
    pretrained = shipped_probe(fingerprint, info.method, wrote) if info.calibrated else None
    if pretrained and pretrained.info.reads != info.reads:  # it would need readings of its own
        pretrained = None
    assessment = replace(Assessment.of_probe(chosen.linear, info.threshold, examples, pretrained), refusals=refusals)
    metrics = (assessment.metrics() if examples else without_answers(info.threshold)) | outcomes_of(examples, refusals)
    left_out |= {"unlabelled": len(labelled.rest)} if labelled.rest else {}
    metrics |= {"left_out": left_out, "probe_id": chosen.id, "not_random": labelled.not_random}
    if report is not None:
        write_page(Path(report), render_report(assessment, metrics, chosen))
    return metrics
