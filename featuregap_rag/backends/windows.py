"""Rereads an answer against a long context one window of whole passages at a time."""

from collections.abc import Sequence

from ..engine.encoding import Encoder
from ..engine.runner import MAX_CHARS
from ..text.passages import PASSAGE_SEPARATOR
from ..text.prompt import Template
from ..text.sources import explained
from .protocol import Reply, Request

_SLACK = 4  # tokens that may appear where texts meet


def split_into_windows(request: Request, template: Template, encoder: Encoder, window: int) -> list[Request]:
    """No request at all if a single passage, or the text as a whole, is too long."""
    assert request.answer is not None
    if sum(map(len, [*request.context, request.question, request.answer])) > MAX_CHARS:
        return []
    frame = encoder.messages(template.fill(request.question, "", request.history).messages)
    room = window - len(frame.ids) - encoder.count(request.answer) - _SLACK
    # Rounded, so that questions on one context mostly get the same windows, which are then read once.
    filled = room - room % max(window // 16, 1)
    windows: list[list[str]] = [[]]
    used = 0
    # A context given as one string has its paragraphs for passages.
    passages = request.context[0].split(PASSAGE_SEPARATOR) if len(request.context) == 1 else request.context
    for passage in passages:
        size = encoder.count(passage + PASSAGE_SEPARATOR) + 1
        if size > room:
            return []
        if used and used + size > filled:
            windows.append([])
            used = 0
        windows[-1].append(passage)
        used += size
    return [request.model_copy(update={"context": each}) for each in windows]


def least_uncertain(replies: Sequence[Reply], whole: Request) -> Reply:
    """An answer needs support in one window only. But a window that could not be read leaves the whole unscored."""
    best = min(replies, key=lambda reply: -1 if reply.score.uncertainty is None else reply.score.uncertainty)
    if best.score.uncertainty is None:
        return best
    score = explained(best.score, whole.question, whole.context)  # a window numbers its passages from its own first one
    if len(replies) > 1:  # the probe was not fitted on the least of several scores
        detail = f"reread in {len(replies)} windows; this is window {replies.index(best) + 1}, which supports it best"
        score = score.model_copy(
            update={"detail": "; ".join(filter(None, [detail, score.detail])), "calibrated": False}
        )
    return best.model_copy(update={"score": score})
