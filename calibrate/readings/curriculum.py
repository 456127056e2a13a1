"""What a model reads and answers to be pretrained, and the examples that come of it."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from featuregap_rag.signals import claims
from featuregap_rag.signals.reading import PERPLEXITY, SIGNALS, mean_state_name, mean_state_names
from featuregap_rag.signals.states import spread_layers
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

from ..data.practice import practice_prompts, practice_twins
from ..data.practice.corruptions import corrupted_practice, corrupted_rows, extractive_practice
from ..data.practice.hardening import Question, hardened, questions_of
from ..data.practice.held_out import fraction_of, held_out_answers, held_out_twins, is_example_held_out, trained_twins
from ..data.rows import Row
from ..graders import Grader
from .examples import Example, make_examples
from .extraction import extract
from .framing import Framing
from .languages import checked_languages
from .reader import Reader

#: Attention and pooled states add little before there are labels, and they change with the prompt.
PORTABLE = tuple(name for name, source in SIGNALS.items() if source.is_portable)

_TEMPERATURE = 0.8
_LONGEST_ANSWER = 64  # tokens; the few that run longer would take a third of the time
_LEAST_QUESTIONS = 12  # in a language, to say whether the model reads it
_LEAST_ACCURACY = 0.2  # in a language that it reads
_LEAST_SHARE_OF_BEST = 0.4  # of its accuracy in its best language
# The share of documents that get the probe's own template. A user's own prompt gets most.
_SHARE_OF_DEFAULT_TEMPLATE = 0.4
_SHARE_OF_USERS_TEMPLATE = 0.7


@dataclass(frozen=True)
class PracticeExamples:
    given: list[Example]  # right and wrong answers that were forced through the model
    own: list[Example]  # answers that it wrote
    plainly_asked: list[Example]  # those of its own that were not sampled, under the probe's template
    languages: dict[str, bool]  # whether it reads each


def given_sources(depth: int) -> tuple[str, ...]:
    """Return what is read of a given answer."""
    mean_states = [mean_state_name(layer) for layer in spread_layers(depth)]
    return *PORTABLE, PERPLEXITY, *claims.SOURCES, *mean_states


def own_sources(depth: int) -> tuple[str, ...]:
    """Return what is read of the model's own answer."""
    return *PORTABLE, PERPLEXITY, *claims.SOURCES, *mean_state_names(depth)


def read_practice(
    reader: Reader, framing: Framing, grader: Grader, share: float = 1.0, extra: Sequence[Question] = ()
) -> PracticeExamples:
    """Return the examples from `share` of the practice set's documents, and from the `extra` questions."""
    pairs = [twins for twins in practice_twins("train") if fraction_of(twins.right.group) < share]
    given_rows = [row for twins in pairs for row in (twins.right, twins.wrong)]
    given_rows += corrupted_practice(pairs)
    given_rows += extractive_practice(pairs)
    given_rows += corrupted_rows([question.row for question in extra])
    questions = list(hardened([*questions_of(pairs), *extra]))
    given, own, plainly_asked = _read_and_grade(reader, framing, grader, given_rows, questions)
    return PracticeExamples(given, own, plainly_asked, _languages(questions, own))


def read_held_out_practice(
    reader: Reader,
    framing: Framing,
    grader: Grader,
    share: float = 1.0,
    extra: Sequence[Question] = (),
    examples: Sequence[Row] = (),
) -> PracticeExamples:
    """Return the examples for a framing with a checker: from what it was not trained on, and from `extra`."""
    questions = list(hardened([*questions_of(held_out_twins(share)), *extra]))
    users_rows = [row for row in examples if is_example_held_out(row)]
    given, own, plainly_asked = _read_and_grade(reader, framing, grader, held_out_answers(share), questions, users_rows)
    return PracticeExamples(given, own, plainly_asked, checked_languages(reader, framing, share))


def graded_answers(
    reader: Reader, framing: Framing, grader: Grader, share: float = 1.0, examples: Sequence[Row] = ()
) -> list[Row]:
    """Return the model's own answers, and the examples', with their labels, for a checker to be trained on."""
    questions = list(hardened(questions_of(trained_twins(share))))
    labelled = [row for row in examples if row.answer is not None and row.correct is not None]
    unlabelled = [row for row in examples if row.answer is None or row.correct is None]
    trained = [row for row in unlabelled if not is_example_held_out(row)]
    rows_by_framing = _rows_by_framing(questions, framing, trained)
    tasks = [own.task(row, (PERPLEXITY,)) for own, rows in rows_by_framing.items() for row in rows]
    extract(reader, tasks, "Answering")  # all at once, for one estimate of the time
    for own_framing, rows in rows_by_framing.items():
        graded, _ = make_examples(rows, reader, own_framing, grader, (PERPLEXITY,))
        whole = [example for example in graded if not example.truncated]
        labelled += [replace(example.row, answer=example.answer, correct=not example.wrong) for example in whole]
    return labelled


def _read_and_grade(
    reader: Reader,
    framing: Framing,
    grader: Grader,
    given_rows: Sequence[Row],
    questions: Sequence[Question],
    users_rows: Sequence[Row] = (),
) -> tuple[list[Example], list[Example], list[Example]]:
    """Return the given examples, the model's own, and those of its own that were plainly asked."""
    depth = reader.facts.depth
    rows_by_framing = _rows_by_framing(questions, framing, users_rows)

    tasks = [framing.task(row, given_sources(depth)) for row in given_rows]
    for own_framing, rows in rows_by_framing.items():
        tasks += [own_framing.task(row, own_sources(depth)) for row in rows]
    extract(reader, tasks, "Pretraining")  # all at once, for one estimate of the time; the rest finds it in the cache

    given, _ = make_examples(given_rows, reader, framing, grader, given_sources(depth))
    own: list[Example] = []
    plainly_asked: list[Example] = []
    for own_framing, rows in rows_by_framing.items():
        examples, _ = make_examples(rows, reader, own_framing, grader, own_sources(depth))
        own += examples
        if own_framing == _for_writing(framing):
            plainly_asked = examples
    own.sort(key=lambda example: example.key)
    return given, own, plainly_asked


def _for_writing(framing: Framing) -> Framing:
    return replace(framing, max_new_tokens=min(framing.max_new_tokens, _LONGEST_ANSWER))


def _rows_by_framing(
    questions: Sequence[Question], framing: Framing, users_rows: Sequence[Row]
) -> dict[Framing, list[Row]]:
    """Give each question a template and a temperature, and return the rows that got each.

    A document keeps one template, so that its questions share a reading of it. A user's rows are asked plainly.
    """
    framing = _for_writing(framing)
    other_templates = practice_prompts()
    own_share = _SHARE_OF_DEFAULT_TEMPLATE if framing.template == DEFAULT_TEMPLATE else _SHARE_OF_USERS_TEMPLATE
    rows_by_framing = defaultdict(list, {framing: list(users_rows)})
    for question in questions:
        rng = random.Random(question.row.group)
        template = framing.template if rng.random() < own_share else rng.choice(other_templates)
        temperature = _TEMPERATURE if question.hardship == "sampled" else 0.0
        rows_by_framing[replace(framing, template=template, temperature=temperature)].append(question.row)
    return rows_by_framing


def _languages(questions: Sequence[Question], own: Sequence[Example]) -> dict[str, bool]:
    """Return whether the model reads each language, by the plain questions that it answers rightly.

    An answer that was cut off is not right: a model that cannot read runs on, copying the context.
    """
    right_ids = {example.row.id for example in own if not (example.wrong or example.truncated)}
    outcomes = defaultdict(list)
    for question in questions:
        if question.hardship == "none":
            outcomes[question.language].append(question.row.id in right_ids)
    accuracies = {code: fmean(outcomes[code]) for code in sorted(outcomes) if len(outcomes[code]) >= _LEAST_QUESTIONS}
    best = max(accuracies.values(), default=0)
    needed = max(_LEAST_SHARE_OF_BEST * best, _LEAST_ACCURACY)
    return {code: accuracy >= needed or accuracy == best for code, accuracy in accuracies.items()}
