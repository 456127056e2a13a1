"""`featuregap demo`."""

import typer

from . import options


def demo(
    probe: options.Probe = None,
    model: options.Model = None,
    method: options.Method = "auto",
    device: options.Device = None,
    dtype: options.Dtype = None,
) -> None:
    """Answer six questions from a small knowledge base, and score them and a hosted model's answer."""
    from rich.console import Console

    from featuregap_rag import Scorer

    from ..demo import run_demo, score_hosted

    scorer = Scorer.load(probe=probe, model=model, method=method, device=device, dtype=dtype)
    console = Console()
    typer.echo(f"{scorer.info.model} answers from a knowledge base about an invented ferry.")
    for question, truth, score in run_demo(scorer):
        typer.echo(f"\nQ: {question}  (the knowledge base {f'says: {truth}' if truth else 'does not say'})")
        console.print(score)
    for question, version, score in score_hosted(scorer):
        typer.echo(f'\nA {version} answer in the style of a hosted model, to "{question}"')
        console.print(score)
        rejected = (claim for claim in score.sentences if claim.uncertainty >= score.threshold)
        words = [score.answer[start:end] for claim in rejected for start, end in claim.doubtful]
        if words:
            typer.echo(f"Doubtful words: {', '.join(words)}")
