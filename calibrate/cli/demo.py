"""`featuregap demo`."""

from textwrap import indent

import typer

from featuregap_rag import Score, Scorer

from ..terminal import printable
from . import options


def demo(
    probe: options.Probe = None,
    model: options.Model = None,
    method: options.Method = "auto",
    device: options.Device = None,
    dtype: options.Dtype = None,
) -> None:
    """Answer six questions from a small knowledge base, and score them and a hosted model's answer."""
    from ..demo import run_demo, score_hosted

    scorer = Scorer.load(probe=probe, model=model, method=method, device=device, dtype=dtype)
    typer.echo(f"{scorer.info.model} answers from a knowledge base about a ferry.")
    for question, truth, score in run_demo(scorer):
        typer.echo(f"\nQ: {question}\nA: {printable(score.answer)}")
        typer.echo(f"   {_verdict(score)}  (the knowledge base {f'says: {truth}' if truth else 'does not say'})")
    for question, version, score in score_hosted(scorer):
        typer.echo(f'\nA {version} answer in the style of a hosted model, to "{question}"')
        typer.echo(indent(score.answer, " | ", lambda _line: True))
        for claim in score.sentences:
            typer.echo(f"   {claim.uncertainty:.2f}  {score.answer[claim.start : claim.end].replace('**', '')}")
        typer.echo(f"   {_verdict(score)}")


def _verdict(score: Score) -> str:
    decision = typer.style("accepted", fg="green") if score.accepted else typer.style("rejected", fg="red")
    return f"{score.status if score.uncertainty is None else f'uncertainty {score.uncertainty:.2f}'}, {decision}"
