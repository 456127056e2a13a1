"""Which of OpenAI's routes are scored, which carry no answer, and which are refused."""

import re

from fastapi import HTTPException

_DEPLOYMENT = re.compile(r"deployments/[^/]+/")
_NO_ANSWER = re.compile(
    r"(?:GET|DELETE) models(?:/.+)?"
    r"|POST (?:embeddings|moderations|rerank|tokenize|detokenize|responses/input_tokens|responses/compact)"
    r"|POST (?:audio/(?:speech|transcriptions|translations)|images/(?:generations|edits|variations))"
    r"|\w+ (?:files|uploads|vector_stores|containers|conversations|fine_tuning|videos)(?:/.+)?"
    r"|DELETE (?:responses|chat/completions)/[^/]+|GET responses/[^/]+/input_items"
)
_SCORED = ("chat/completions", "completions", "responses")


def route_of(path: str) -> str:
    """Return the path without Azure's deployment."""
    if any(segment in ("", ".", "..") for segment in re.split(r"[/\\]", path)):
        raise HTTPException(404, "the path has an empty or a relative segment")
    deployment = _DEPLOYMENT.match(path)
    return path[deployment.end() :] if deployment else path


def carries_no_answer(method: str, route: str) -> bool:
    return bool(_NO_ANSWER.fullmatch(f"{method} {route}"))


def refusal(method: str, route: str) -> HTTPException:
    return HTTPException(
        404,
        f"{method} /{route[:200]} is not forwarded, since it could carry an answer that was not scored; "
        f"answers come through POST /{', /'.join(_SCORED)}",
    )
