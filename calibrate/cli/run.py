"""The commands that answer and score."""

import os
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from featuregap_rag import FeatureGapError, Scorer
from featuregap_rag.score import Writer

from ..terminal import json_line, printable
from . import options


@click.command()
@options.scorer
def demo(**loading: Any) -> None:
    """Answer six questions from a small knowledge base, and score them."""
    from ..demo import run_demo

    scorer = Scorer.load(**loading)
    click.echo(f"{scorer.info.model} answers from a knowledge base about a ferry.")
    for question, truth, score in run_demo(scorer):
        decision = click.style("accepted", fg="green") if score.accepted else click.style("rejected", fg="red")
        measure = score.status if score.uncertainty is None else f"uncertainty {score.uncertainty:.2f}"
        click.echo(f"\nQ: {question}\nA: {printable(score.answer)}")
        click.echo(f"   {measure}, {decision}  (the knowledge base {f'says: {truth}' if truth else 'does not say'})")


@click.command()
@click.argument("data")
@options.scorer
@options.window
@options.column
@options.writer
@options.ray
def score(data: str, columns: dict[str, str], writer: Writer | None, ray: bool, **loading: Any) -> None:
    """Print each row's id and score, as JSON Lines. The model answers the rows that have no answer."""
    from ..scoring import score_file

    output = sys.stdout
    with redirect_stdout(sys.stderr):  # Ray prints a worker's death to standard output
        for scored in score_file(data, columns, writer, ray, **loading):
            click.echo(json_line(scored), output)


@click.command()
@options.scorer
@options.window
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs FEATUREGAP_TOKEN set.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--max-queue", type=click.IntRange(1), default=64, show_default=True, help="Rows; past it comes 429.")
@click.option("--max-body-bytes", type=click.IntRange(1), default=2**22, show_default=True)
def serve(host: str, port: int, max_queue: int, max_body_bytes: int, **loading: Any) -> None:
    """Serve one model to many workers over HTTP."""
    from featuregap_rag.backends.remote import TOKEN_VARIABLE

    try:
        from featuregap_rag.integrations.server.app import check_address, create_app
    except ImportError as error:
        raise FeatureGapError(str(error)) from None
    import uvicorn

    token = os.environ.get(TOKEN_VARIABLE)
    check_address(host, token)
    app = create_app(Scorer.load(**loading), token=token, max_queue=max_queue, max_body_bytes=max_body_bytes)
    uvicorn.run(app, host=host, port=port, access_log=False)
