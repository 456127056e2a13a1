"""What a model reads and answers to be pretrained, and the examples that come of it."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from featuregap_rag.signals import claims
from featuregap_rag.signals.reading import PERPLEXITY, SIGNALS, mean_state_name, mean_state_names
from featuregap_rag.signals.states import spread_layers
from featuregap_rag.text.prompt import DEFAULT_TEMPLATE

from ..data.practice import practice_prompts, practice_twins
from ..data.practice.corruptions import corrupted_practice, corrupted_rows, extractive_practice
from ..data.practice.hardening import Question, hardened, questions_of
from ..data.practice.held_out import fraction_of, held_out_answers, held_out_twins
from ..data.rows import Row
from ..graders import Grader
from .examples import Example, make_examples
from .extraction import extract
from .framing import Framing
from .reader import Reader

#: Attention and pooled states add little before there are labels, and they change with the prompt.
PORTABLE = tuple(name for name, source in SIGNALS.items() if source.is_portable)

_TEMPERATURE = 0.8
_LONGEST_ANSWER = 64  # tokens; the few that run longer would take a third of the time
_LEAST_QUESTIONS = 12  # in a language, to say whether the model reads it
_LEAST_RATE, _SHARE_OF_BEST = 0.2, 0.4


@dataclass(frozen=True)
class Lessons:
    given: list[Example]  # right and wrong answers that were forced through the model
    own: list[Example]
    plainly_asked: list[Example]  # those of its own that had no hardship, under the probe's template
    languages: dict[str, bool]  # whether it reads each


def given_sources(depth: int) -> tuple[str, ...]:
    return *PORTABLE, PERPLEXITY, *claims.SOURCES, *map(mean_state_name, spread_layers(depth))


def own_sources(depth: int) -> tuple[str, ...]:
    return *PORTABLE, PERPLEXITY, *claims.SOURCES, *mean_state_names(depth)


def take_lessons(
    reader: Reader, framing: Framing, grader: Grader, share: float = 1.0, extra: Sequence[Question] = ()
) -> Lessons:
    """`share` of the practice set's documents, and the `extra` questions."""
    pairs = [twins for twins in practice_twins("train") if fraction_of(twins.right.group) < share]
    forced = [row for twins in pairs for row in (twins.right, twins.wrong)]
    forced += [*corrupted_practice(pairs), *extractive_practice(pairs)]
    forced += corrupted_rows([question.row for question in extra])
    return _lessons(reader, framing, grader, forced, [*questions_of(pairs), *extra])


def take_held_out_lessons(
    reader: Reader, framing: Framing, grader: Grader, share: float = 1.0, extra: Sequence[Question] = ()
) -> Lessons:
    """As `take_lessons`, for a framing with a checker: from the documents that it was not trained on."""
    return _lessons(reader, framing, grader, held_out_answers(share), [*questions_of(held_out_twins(share)), *extra])


def _lessons(reader: Reader, framing: Framing, grader: Grader, forced: list[Row], asked: list[Question]) -> Lessons:
    questions = list(hardened(asked))
    depth = reader.facts.depth
    by_framing = _framed(questions, framing)
    tasks = [framing.task(row, given_sources(depth)) for row in forced]
    tasks += [each.task(row, own_sources(depth)) for each, rows in by_framing.items() for row in rows]
    extract(reader, tasks, "Pretraining")  # all at once, for one estimate of the time; the rest finds it in the cache
    given = make_examples(forced, reader, framing, grader, given_sources(depth))[0]
    own = {each: make_examples(rows, reader, each, grader, own_sources(depth))[0] for each, rows in by_framing.items()}
    answers = sorted((example for some in own.values() for example in some), key=lambda example: example.key)
    plain = own.get(_shortened(framing), [])
    return Lessons(given, answers, plain, _languages(questions, answers))


def _shortened(framing: Framing) -> Framing:
    return replace(framing, max_new_tokens=min(framing.max_new_tokens, _LONGEST_ANSWER))


def _framed(questions: Sequence[Question], framing: Framing) -> dict[Framing, list[Row]]:
    """A document keeps one prompt, so that its questions share a reading of it. A user's own prompt gets most."""
    prompts, own_share = practice_prompts(), 0.4 if framing.template == DEFAULT_TEMPLATE else 0.7
    by_framing = defaultdict(list)
    for question in questions:
        chance = random.Random(question.row.group)
        template = framing.template if chance.random() < own_share else chance.choice(prompts)
        temperature = _TEMPERATURE if question.hardship == "sampled" else 0.0
        by_framing[replace(_shortened(framing), template=template, temperature=temperature)].append(question.row)
    return by_framing


def _languages(questions: Sequence[Question], answers: Sequence[Example]) -> dict[str, bool]:
    """By the plain questions that it answers rightly. A model that cannot read runs on, copying the context."""
    right, results = {each.row.id for each in answers if not (each.wrong or each.truncated)}, defaultdict(list)
    for question in questions:
        if question.hardship == "none":
            results[question.language].append(question.row.id in right)
    rates = {code: sum(each) / len(each) for code, each in sorted(results.items()) if len(each) >= _LEAST_QUESTIONS}
    best = max(rates.values(), default=0)
    return {code: rate >= min(best, max(_SHARE_OF_BEST * best, _LEAST_RATE)) for code, rate in rates.items()}
