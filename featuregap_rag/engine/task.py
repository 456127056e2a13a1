"""One answer to write or reread, and what comes of it. Imports no torch, so that a Ray driver can make them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..probe.checker import Checker
from ..sampling import Sampling
from ..score import Reads, Status
from ..signals.reading import Reading
from ..signals.trace import Trace
from ..text.logprobs import TokenLogprob
from ..text.prompts.prompt import Message, Prompt, Template

EMPTY = "the answer is empty"
NO_CONTEXT = "the context is empty"
CLAIMS_NOTHING = "the answer claims nothing"
NOT_FINITE = "the model's states or logits are not finite; try a wider dtype"


@dataclass(frozen=True)
class Task:
    """An `answer` to read under `prompt`; without one, the model writes it.

    Bare messages in place of a prompt are answered but not read.
    """

    prompt: Prompt | list[Message]
    sources: tuple[str, ...]  # the signals that its reading is to hold
    answer: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    tools: Sequence[Message] = ()
    reads: Reads = "whole"
    logprobs: Sequence[TokenLogprob] | None = None  # the writer's, for a scorer that runs no model
    checker: Checker | None = None  # it reads every claim, and adds its findings to the reading
    keeps_features: bool = False  # the reading holds the tokens' features in place of their log-odds, for tuning
    whole_context: str | None = None  # for the exact checks, where the prompt holds only a window of it

    @classmethod
    def from_template(
        cls,
        template: Template,
        question: str,
        passages: Sequence[str],
        history: Sequence[Mapping[str, str]],
        *,
        answer: str | None,
        checker: Checker | None,
        **fields: Any,
    ) -> "Task":
        """Return the task whose prompt is the filled template. A checker reads a given answer's history itself."""
        if checker and answer is not None:
            prompt = template.to_check(question, passages, history)
        else:
            prompt = template.fill(question, passages, history)
        return cls(prompt, answer=answer, checker=checker, **fields)


@dataclass(frozen=True)
class Result:
    """A task's answer, with what was recorded about it. If `status` is not "scored", `detail` says why."""

    answer: str
    status: Status
    detail: str | None = None
    truncated: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    trace: Trace | None = None
    reading: Reading = field(default_factory=dict)
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    reasoning: str = ""
