"""`featuregap serve`."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from featuregap_rag import FeatureGapError

from . import options

_UPSTREAM_KEY_VARIABLE = "FEATUREGAP_UPSTREAM_KEY"
_SECONDS_TO_FINISH = 8  # after SIGTERM; Docker kills a container after 10


def serve(
    probe: options.Probe = None,
    model: options.Model = None,
    method: options.Method = "auto",
    device: options.Device = None,
    dtype: options.Dtype = None,
    window_tokens: options.WindowTokens = None,
    host: Annotated[str, Option(help="Any but loopback needs FEATUREGAP_TOKEN set.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    max_queue: Annotated[int, Option(min=1, help="Rows; past it comes 429.")] = 64,
    max_body_bytes: Annotated[int | None, Option(min=1, help="[default: 4 MiB; 64 MiB on OpenAI's routes]")] = None,
    upload_timeout: Annotated[float, Option(min=0.1, help="Seconds for a body to arrive.")] = 10.0,
    log: Annotated[Path | None, Option(readable=False, help="Append scored traffic to this file.")] = None,
    upstream: Annotated[
        str | None,
        Option(help=f"Forward OpenAI's routes to this server; its key is {_UPSTREAM_KEY_VARIABLE}.", metavar="URL"),
    ] = None,
    guard: Annotated[bool, Option("--guard", help="Withhold rejected answers.")] = False,
    threshold: Annotated[float | None, Option(help="With --guard.  [default: the probe's]", min=0, max=1)] = None,
    on_rejected: Annotated[
        Literal["abstain", "flag", "trim"] | None, Option(help="With --guard.  [default: abstain]")
    ] = None,
    on_refused: Annotated[Literal["pass", "abstain"] | None, Option(help="With --guard.  [default: pass]")] = None,
    on_unscored: Annotated[Literal["abstain", "pass"] | None, Option(help="With --guard.  [default: abstain]")] = None,
    stream: Annotated[Literal["buffer", "sentences"] | None, Option(help="With --guard.  [default: buffer]")] = None,
    abstain_message: Annotated[str | None, Option(help="Shown in place of a withheld answer.")] = None,
    flag_notice: Annotated[str | None, Option(help="Shown after a flagged answer.")] = None,
    judge: Annotated[str | None, Option(help="Ask this model where the probe is least sure.", metavar="MODEL")] = None,
    judge_url: options.JudgeUrl = None,
    judge_share: Annotated[float, Option(min=0, max=1, help="The most answers that go to the judge.")] = 0.2,
    skip_model: Annotated[
        list[str] | None, Option(help="Let requests for this model through unscored, as for titles.", metavar="NAME")
    ] = None,
    background: Annotated[bool, Option("--background", help="Without --guard: score after replying.")] = False,
    sample: Annotated[float, Option(min=0, max=1, help="Without --guard: the share of answers to score.")] = 1.0,
) -> None:
    """Serve one model to many workers, and to OpenAI's clients, over HTTP.

    `--model logprobs` loads no model, and scores from the upstream's log-probabilities.
    """
    choices = {
        "threshold": threshold,
        "on_rejected": on_rejected,
        "on_refused": on_refused,
        "on_unscored": on_unscored,
        "stream": stream,
        "abstain_message": abstain_message,
        "flag_notice": flag_notice,
    }
    settings = {name: value for name, value in choices.items() if value is not None}
    if settings and not guard:
        raise BadParameter(f"--{next(iter(settings)).replace('_', '-')} is a setting of the guard; add --guard")
    if (judge is None) != (judge_url is None):
        raise BadParameter("--judge and --judge-url go together")
    if guard and (background or sample < 1):
        raise BadParameter("--guard scores every answer before it is shown; drop --background and --sample")

    from featuregap_rag import Policy, Scorer
    from featuregap_rag.backends.remote import TOKEN_VARIABLE

    try:
        from featuregap_rag.integrations.server.app import check_address, create_app
        from featuregap_rag.integrations.server.proxy.upstream import check_url
    except ImportError as error:
        raise FeatureGapError(str(error)) from None
    import uvicorn

    token = os.environ.get(TOKEN_VARIABLE)
    check_address(host, token)
    if upstream is not None:
        check_url(upstream)  # before the model, which takes far longer to fail
    scorer = Scorer.load(model, probe, method=method, device=device, dtype=dtype, window_tokens=window_tokens)
    if judge and judge_url:
        scorer = scorer.with_judge(judge, url=judge_url, share=judge_share, threshold=threshold)
    app = create_app(
        scorer,
        token=token,
        max_queue=max_queue,
        max_body_bytes=max_body_bytes,
        upload_timeout=upload_timeout,
        upstream=upstream,
        upstream_key=os.environ.get(_UPSTREAM_KEY_VARIABLE),
        policy=Policy.model_validate(settings) if guard else None,
        log=log,
        background=background,
        sample=sample,
        skip_models=skip_model or (),
    )
    uvicorn.run(app, host=host, port=port, access_log=False, timeout_graceful_shutdown=_SECONDS_TO_FINISH)
