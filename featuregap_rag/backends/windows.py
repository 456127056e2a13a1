"""Rereads an answer against a long context one window of whole passages at a time."""

from collections.abc import Sequence

from ..engine.encoding import Encoder
from ..engine.runner import MAX_CHARS
from ..text.passages import PASSAGE_SEPARATOR
from ..text.prompts.prompt import Template
from ..text.sources import explained
from .protocol import Reply, Request

_SLACK = 4  # tokens that may appear where texts meet


def split_into_windows(request: Request, template: Template, encoder: Encoder, window: int) -> list[Request]:
    """Return a request for each window of passages; none if a single passage, or the whole text, is too long."""
    assert request.answer is not None
    if sum(map(len, [*request.context, request.question, request.answer])) > MAX_CHARS:
        return []
    without_context = encoder.messages(template.fill(request.question, "", request.history).messages)
    room = window - len(without_context.ids) - encoder.count(request.answer) - _SLACK
    # Rounded, so that questions on one context mostly get the same windows, which are then read once.
    rounded_room = room - room % max(window // 16, 1)
    passages = request.context
    if len(passages) == 1:  # a context given as one string has its paragraphs for passages
        passages = passages[0].split(PASSAGE_SEPARATOR)
    windows: list[list[str]] = [[]]
    used = 0
    for passage in passages:
        size = encoder.count(passage + PASSAGE_SEPARATOR) + 1
        if size > room:
            return []
        if used and used + size > rounded_room:
            windows.append([])
            used = 0
        windows[-1].append(passage)
        used += size
    return [request.model_copy(update={"context": context}) for context in windows]


def least_uncertain(replies: Sequence[Reply], whole: Request) -> Reply:
    """Return the reply of the window that supports the answer best, since support in one window is enough.

    A window that could not be read leaves the whole unscored.
    """
    best = min(replies, key=_unscored_first)
    if best.score.uncertainty is None:
        return best
    score = explained(best.score, whole.question, whole.context)  # a window numbers its passages from its own first one
    if len(replies) > 1:
        detail = f"reread in {len(replies)} windows; this is window {replies.index(best) + 1}, which supports it best"
        if score.detail:
            detail += f"; {score.detail}"
        # The probe was not fitted on the least of several scores.
        score = score.model_copy(update={"detail": detail, "calibrated": False})
    return best.model_copy(update={"score": score})


def _unscored_first(reply: Reply) -> float:
    return -1 if reply.score.uncertainty is None else reply.score.uncertainty
