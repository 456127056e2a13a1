"""`featuregap pretrain`."""

from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS

from . import options
from .calibrate import fit


def pretrain(
    data: options.Data,
    model: options.ModelToFit,
    out: options.Out,
    method: options.Method = "auto",
    prompt: options.Prompt = None,
    max_new_tokens: options.MaxNewTokens = DEFAULT_MAX_NEW_TOKENS,
    report: options.FitReport = None,
    grader: options.Grader = "match",
    judge_url: options.JudgeUrl = None,
    retriever: options.Retriever = None,
    columns: options.Columns = None,
    writer: options.Writer = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    ray: options.Ray = False,
) -> None:
    """Fit a new model's first probe, on a thousand or more varied rows."""
    fit(
        data,
        out,
        report,
        model=model,
        method=method,
        prompt=prompt,
        max_new_tokens=max_new_tokens,
        grader=grader,
        judge_url=judge_url,
        retriever=retriever,
        columns=options.column_names(columns),
        writer=writer,
        device=device,
        dtype=dtype,
        ray=ray,
        pretrain=True,
    )
