"""`evaluate`: how a probe does on graded rows."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from featuregap_rag.backends.judge import Judge, Opinion
from featuregap_rag.backends.judge_band import check_share, sent_to_judge
from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.choice import choose_probes, model_for, poorly_read
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.probe.store import ProbeSource, load_probe, shipped_probe
from featuregap_rag.score import Writer
from featuregap_rag.text.language import Language
from featuregap_rag.text.passages import join_passages

from .data.checks import check_gradable
from .data.files import Data
from .data.fitted_rows import check_not_the_same, new_rows
from .data.inputs import with_passages
from .data.rows import Row
from .fitting.assessment import Assessment, outcomes_of, without_answers
from .graders import make_grader
from .readings.examples import grade_answers, read_answers, writer_of
from .readings.extraction import open_reader
from .readings.framing import Framing
from .report import render_report
from .report.mistakes import mistake_rates, with_perfect_judge, with_verdicts
from .report.summary import left_out_counts
from .saving import check_page, write_page
from .traffic.judging import opinions_on
from .traffic.labels import read_labelled


def evaluate(
    rows: Data,
    probe: ProbeSource | None = None,
    model: Any = None,
    *,
    method: Method = "auto",
    grader: str = "match",
    judge: str | None = None,
    judge_url: str | None = None,
    judge_share: float = 0.2,
    retriever: Any = None,
    columns: Mapping[str, str] | None = None,
    writer: Writer | None = None,
    report: str | os.PathLike[str] | None = None,
    tokenizer: Any = None,
    device: str | None = None,
    dtype: Any = None,
    ray: bool = False,
) -> dict[str, Any]:
    """The metrics that `featuregap evaluate --json` prints. Without `probe`, the model's shipped one is measured.

    Rows that the probe was fitted on are left out, and counted in `left_out`.
    With `judge`, the share of the answers that the probe is least sure of is sent to it, as `Scorer.with_judge` would.
    """
    check_share(judge_share)
    if judge is not None and judge_url is None:
        raise FeatureGapError("a judge needs its server: pass --judge-url")
    server = Judge(judge, judge_url) if judge is not None and judge_url is not None else None
    is_the_graders_url = server is None or grader.startswith("judge:")
    grading = make_grader(grader, judge_url if is_the_graders_url else None)
    if report is not None:
        check_page(Path(report))
    labelled = read_labelled(rows, columns, needs_context=retriever is None, writer=writer)
    source = labelled.source
    read = labelled.rows
    check_gradable(read, source)
    wrote = writer_of(read, writer)
    given = None if probe is None else load_probe(probe)
    read = with_passages(read, retriever, source)

    reader = open_reader(model_for(model, given), tokenizer, device, dtype, ray, given)
    fingerprint = reader.facts.fingerprint
    chosen = choose_probes(reader.facts.name, fingerprint, given, method)[wrote]
    info = chosen.info
    new = new_rows(read, chosen, source)
    readable = [row for row in new if not poorly_read(chosen, _language_of(row))]
    results = read_answers(readable, reader, Framing.of(chosen))
    examples, left_out, refusals = grade_answers(readable, results, grading)
    check_not_the_same([example.key for example in examples], chosen, source)
    unread = {"fitted": len(read) - len(new), "language": len(new) - len(readable), "unlabelled": len(labelled.rest)}
    left_out |= {why: count for why, count in unread.items() if count}
    if not (examples or refusals):
        raise FeatureGapError(f"no row of {source} could be scored and graded: {left_out_counts(left_out)}")
    pretrained = shipped_probe(fingerprint, info.method, wrote) if info.calibrated else None
    if pretrained and not _read_alike(pretrained, chosen):
        pretrained = None
    assessment = replace(Assessment.of_probe(chosen.linear, info.threshold, examples, pretrained), refusals=refusals)
    metrics = (assessment.metrics() if examples else without_answers(info.threshold)) | outcomes_of(examples, refusals)
    metrics |= {"left_out": left_out, "probe_id": chosen.id, "not_random": labelled.not_random}
    metrics["labelled_by"] = labelled.by_models
    if examples:
        metrics |= mistake_rates(assessment.accepted, assessment.wrong)
        metrics["with_perfect_judge"] = with_perfect_judge(assessment)
    if examples and server:
        metrics["with_judge"] = _tried(server, judge_share, assessment)
    if report is not None:
        write_page(Path(report), render_report(assessment, metrics, chosen))
    return metrics


def _language_of(row: Row) -> Language:
    return Language.of(row.question, join_passages(row.context))


def _read_alike(first: Probe, second: Probe) -> bool:
    """Tell whether one probe can score the readings that were made for the other."""
    if first.checker and second.checker:
        return first.checker.features_id == second.checker.features_id
    return first.info.reads == second.info.reads and not (first.checker or second.checker)


def _tried(judge: Judge, share: float, assessment: Assessment) -> dict[str, Any]:
    """Ask the judge about its share, and return the figures. Where it fails, the probe's verdict stands."""
    sent = sent_to_judge(assessment.uncertainty.tolist(), assessment.threshold, share)
    examples = [assessment.examples[index] for index in sent]
    opinions = opinions_on([replace(example.row, answer=example.answer) for example in examples], judge)
    is_right = {}
    for index, opinion in zip(sent, opinions, strict=True):
        if isinstance(opinion, Opinion):
            is_right[index] = opinion.is_right
    tried = {"model": judge.model, "share": share, "failed": len(sent) - len(is_right)}
    return tried | with_verdicts(assessment, is_right)
