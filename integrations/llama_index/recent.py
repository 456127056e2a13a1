"""What a scorer's model wrote lately. LlamaIndex passes nothing but text between an LLM and the parts around it."""

import threading
from collections import deque
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from featuregap_rag import Score, Scorer

_KEPT = 256


@dataclass(frozen=True)
class Generation:
    prompt: int | None  # the hash of the question and context, where the prompt was the probe's template
    score: Score


_lock = threading.Lock()
_generations: WeakKeyDictionary[Scorer, deque[Generation]] = WeakKeyDictionary()


def prompt_key(question: str, context: str) -> int:
    return hash((question.strip(), context.strip()))


def remember(scorer: Scorer, prompt: int | None, score: Score) -> None:
    if score.answer and score.status != "error":
        with _lock:
            _generations.setdefault(scorer, deque(maxlen=_KEPT)).appendleft(Generation(prompt, score))


def recall(scorer: Scorer) -> list[Generation]:
    """The latest first."""
    with _lock:
        return list(_generations.get(scorer, ()))
