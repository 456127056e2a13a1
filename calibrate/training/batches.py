"""Packs the answers on one context into trees of tokens, so that what twins share is read once."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from featuregap_rag.engine.checking.inputs import CheckerInput
from featuregap_rag.engine.encoding import Encoded, Encoder
from featuregap_rag.signals.checker import REPLY_KINDS
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.prompts.prompt import Template
from featuregap_rag.text.words import Span

from ..data.rows import Row
from .answers import TrainingAnswer
from .curriculum import Document

_BATCH_TOKENS = 190  # a batch is closed once it has as many
UNKNOWN_KIND = -1  # of reply


@dataclass(frozen=True)
class Fault:
    """Each field lists scored tokens, as indices into `Batch.scored`."""

    shown: list[int]  # from the first wrong token to the end of its claim: a causal reader sees a fault only then
    marked: list[int]  # the wrong words, and the token after them
    twin: list[int]  # what stands in their place in the right answer


@dataclass(frozen=True)
class UnmarkedFault:
    """A wrong answer that either has a fault somewhere or misses the question."""

    tokens: list[int]  # indices into `Batch.scored`
    end: int  # an index into `Batch.ends`


@dataclass
class Batch:
    """A tree of tokens after a context. A token attends to the context and to its own ancestors."""

    context_ids: list[int]
    ids: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)  # -1 for a token that follows the context
    scored: list[int] = field(default_factory=list)  # the tokens that the head judges
    measures: list[np.ndarray] = field(default_factory=list)  # one row for each of them
    right_claims: list[list[int]] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    unmarked: list[UnmarkedFault] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # the last word of each answer that is read to its end
    replies: list[int] = field(default_factory=list)  # their kinds
    _children: dict[tuple[int, int], int] = field(default_factory=dict)

    def add_path(self, ids: list[int]) -> list[int]:
        """Add a sequence to the tree, and return its tokens' places."""
        path = []
        parent = -1
        for token in ids:
            if (parent, token) not in self._children:
                self._children[parent, token] = len(self.ids)
                self.ids.append(token)
                self.parents.append(parent)
            parent = self._children[parent, token]
            path.append(parent)
        return path

    def add_scored(self, places: list[int], measures: np.ndarray) -> list[int]:
        """Have the head judge these tokens, and return their indices in `scored`."""
        first = len(self.scored)
        self.scored += places
        self.measures.append(measures)
        return list(range(first, len(self.scored)))


@dataclass(frozen=True)
class _RightAnswer:
    ids: list[int]
    scored: list[int]
    owners: np.ndarray


def batches_of(document: Document, encoder: Encoder, template: Template) -> Iterator[Batch]:
    """Yield the document's answers in batches. A question's answers stay together."""
    batch = None
    by_question = sorted(document, key=lambda answer: (answer.row.question, not answer.row.correct))
    for _, group in groupby(by_question, lambda answer: answer.row.question):
        answers = list(group)
        row = answers[0].row
        encoded = encoder.prompt(template.to_check(row.question, row.context or [], row.history or []))
        inputs = [_input_of(answer.row, encoder, encoded) for answer in answers]
        if batch and batch.context_ids != inputs[0].context_ids:
            yield batch
            batch = None
        batch = batch or Batch(inputs[0].context_ids)
        right_answers: dict[str, _RightAnswer] = {}
        for answer, read in zip(answers, inputs, strict=True):
            _add_answer(batch, answer, read, right_answers)
        if len(batch.ids) >= _BATCH_TOKENS:
            yield batch
            batch = None
    if batch and batch.ids:
        yield batch


def _input_of(row: Row, encoder: Encoder, encoded: Encoded) -> CheckerInput:
    return CheckerInput.of(encoder, encoded, split_claims(row.answer or "", row.question).claims)


def _add_answer(batch: Batch, answer: TrainingAnswer, read: CheckerInput, twins: dict[str, _RightAnswer]) -> None:
    if not read.claims:
        return
    name = str(answer.row.id).rpartition("/")[0]
    if answer.reply:
        _add_end(batch, read, REPLY_KINDS.index(answer.reply))
    if answer.row.correct:
        owners = read.places[:, 0]
        scored = _add_tokens(batch, read, 0, len(read.claim_ids))
        batch.right_claims += [np.array(scored)[owners == claim].tolist() for claim in np.unique(owners)]
        twins[name] = _RightAnswer(read.claim_ids, scored, owners)
    elif answer.row.faults and answer.row.correct is not None:
        _add_fault(batch, read, answer.row.faults, twins.get(name))
    elif answer.row.correct is not None:
        tokens = _add_tokens(batch, read, 0, len(read.claim_ids))
        batch.unmarked.append(UnmarkedFault(tokens, _add_end(batch, read, UNKNOWN_KIND)))


def _add_end(batch: Batch, read: CheckerInput, kind: int) -> int:
    """Have the head tell the answer's kind of reply, and return its index in `ends`."""
    batch.ends.append(batch.add_path(read.question_ids + read.claim_ids + read.end_ids)[-1])
    batch.replies.append(kind)
    return len(batch.ends) - 1


def _add_fault(batch: Batch, read: CheckerInput, spans: list[Span], twin: _RightAnswer | None) -> None:
    owners, starts, ends = read.places.T
    is_marked = np.zeros(len(owners), bool)
    for start, end in spans:
        is_marked |= (starts < end) & (ends > start)
    if not is_marked.any():  # the fault lies in syntax, such as a citation's number
        return
    first, last = np.flatnonzero(is_marked)[[0, -1]].tolist()
    stop = int(np.searchsorted(owners, owners[last], side="right"))
    in_twin = []
    if twin:
        first = max(first, _common_length(twin.ids, read.claim_ids))
        twin_stop = np.searchsorted(twin.owners, owners[last], side="right")
        in_twin = twin.scored[first:twin_stop]
    if first < stop:
        shown = _add_tokens(batch, read, first, stop)
        batch.faults.append(Fault(shown, shown[: max(last + 2 - first, 1)], in_twin))


def _add_tokens(batch: Batch, read: CheckerInput, first: int, stop: int) -> list[int]:
    path = batch.add_path(read.question_ids + read.claim_ids[:stop])
    return batch.add_scored(path[len(read.question_ids) + first :], read.measures[first:stop])


def _common_length(first: list[int], second: list[int]) -> int:
    differing = (place for place, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))
