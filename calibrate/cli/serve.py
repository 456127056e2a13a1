"""`featuregap serve`."""

import os
from typing import Annotated

import typer

from featuregap_rag import FeatureGapError, Scorer

from . import options


def serve(
    probe: options.Probe = None,
    model: options.Model = None,
    method: options.Method = "auto",
    device: options.Device = None,
    dtype: options.Dtype = None,
    window_tokens: options.WindowTokens = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs FEATUREGAP_TOKEN set.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    max_queue: Annotated[int, typer.Option(min=1, help="Rows; past it comes 429.")] = 64,
    max_body_bytes: Annotated[int, typer.Option(min=1)] = 2**22,
) -> None:
    """Serve one model to many workers over HTTP."""
    from featuregap_rag.backends.remote import TOKEN_VARIABLE

    try:
        from featuregap_rag.integrations.server.app import check_address, create_app
    except ImportError as error:
        raise FeatureGapError(str(error)) from None
    import uvicorn

    token = os.environ.get(TOKEN_VARIABLE)
    check_address(host, token)
    scorer = Scorer.load(
        probe=probe, model=model, method=method, device=device, dtype=dtype, window_tokens=window_tokens
    )
    app = create_app(scorer, token=token, max_queue=max_queue, max_body_bytes=max_body_bytes)
    uvicorn.run(app, host=host, port=port, access_log=False)
