"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from featuregap_rag import score


def _check_columns(pairs: list[str] | None) -> list[str] | None:
    if broken := [pair for pair in pairs or [] if not all(pair.partition("="))]:
        raise BadParameter(f"write FIELD=NAME, such as question=Frage, not {broken[0]!r}")
    return pairs


def column_names(pairs: list[str] | None) -> dict[str, str]:
    """Apart from the check, since typer turns whatever a list's callback returns into a list."""
    names: dict[str, str] = {}
    for given, _, name in (pair.partition("=") for pair in pairs or []):
        field = given.strip().casefold()
        is_more_words = field in names and field in ("right", "wrong", "declined")
        names[field] = f"{names[field]},{name}" if is_more_words else name
    return names


Data = Annotated[str, Argument(metavar="DATA")]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="FIELD=NAME",
        callback=_check_columns,
        help="Your own name or path for a field, as in answer=result.text; or a label's words, as in wrong=C,D.",
    ),
]
Writer = Annotated[score.Writer | None, Option(help="Who wrote the given answers.  [default: other, or the log's]")]
Retriever = Annotated[str | None, Option(metavar="MODULE:NAME", help="Fetches passages for rows that have none.")]
Grader = Annotated[str, Option(help="match, entailment[:MODEL] or judge:MODEL.")]
Judge = Annotated[str | None, Option(metavar="MODEL", help="The judge's model, at --judge-url.")]
JudgeUrl = Annotated[
    str | None, Option(help="An OpenAI-compatible server for the judge; its key is FEATUREGAP_JUDGE_KEY.")
]
JudgeShare = Annotated[float, Option(min=0, max=1, help="The most that the judge gets, as a share of all answers.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Probe = Annotated[
    str | None, Option(help="A folder or a Hugging Face repository.  [default: the model's shipped probe]")
]
Model = Annotated[str | None, Option(help="A hub name or a folder.  [default: the probe's, or granite-4.0-350m]")]
Method = Annotated[Literal["auto", "paper"], Option()]  # spelled out, since the probe's module loads NumPy
Device = Annotated[str | None, Option(help="cpu, cuda, mps, or auto to spread over GPUs.  [default: the best at hand]")]
Dtype = Annotated[Literal["float32", "bfloat16", "float16", "int8"] | None, Option(help="[default: the fastest]")]
WindowTokens = Annotated[int | None, Option(min=1, help="Reread longer contexts in windows of this many tokens.")]
Ray = Annotated[bool, Option("--ray", help="Run the model on Ray Data.")]

# On every path, `readable=False` leaves the check to the library: its error exits with 1, typer's with 2.
ModelToFit = Annotated[str, Option(help="A hub name or a folder.")]
Out = Annotated[Path, Option(readable=False, help="The probe's folder.")]
Prompt = Annotated[
    Path | None,
    Option(readable=False, help="Your app's prompt: text, or .json messages, with {context} and {question}."),
]
MaxNewTokens = Annotated[int, Option()]
FitReport = Annotated[Path | None, Option(readable=False, help="The HTML report.  [default: OUT-report.html]")]
