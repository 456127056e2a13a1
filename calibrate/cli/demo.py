"""`featuregap demo`."""

import typer

from featuregap_rag import Scorer

from ..terminal import printable
from . import options


def demo(
    probe: options.Probe = None,
    model: options.Model = None,
    method: options.Method = "auto",
    device: options.Device = None,
    dtype: options.Dtype = None,
) -> None:
    """Answer six questions from a small knowledge base, and score them."""
    from ..demo import run_demo

    scorer = Scorer.load(probe=probe, model=model, method=method, device=device, dtype=dtype)
    typer.echo(f"{scorer.info.model} answers from a knowledge base about a ferry.")
    for question, truth, score in run_demo(scorer):
        decision = typer.style("accepted", fg="green") if score.accepted else typer.style("rejected", fg="red")
        measure = score.status if score.uncertainty is None else f"uncertainty {score.uncertainty:.2f}"
        typer.echo(f"\nQ: {question}\nA: {printable(score.answer)}")
        typer.echo(f"   {measure}, {decision}  (the knowledge base {f'says: {truth}' if truth else 'does not say'})")
