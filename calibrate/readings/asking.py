"""Has the model write a question for each fact of a user's documents."""

from collections.abc import Sequence

from featuregap_rag.engine.task import Task
from featuregap_rag.sampling import Sampling
from featuregap_rag.signals.reading import PERPLEXITY
from featuregap_rag.text.language import Language
from featuregap_rag.text.prompts.prompt import Template
from featuregap_rag.text.words import shared_stems

from ..data.documents import Fact
from ..data.practice.hardening import Question
from ..data.rows import Row
from .extraction import extract
from .reader import Reader

_ASKING = Template.from_text(
    "Sentence: {context}\n\nWrite one short question about this sentence, in its language, "
    'whose answer is "{question}". Reply with the question only.'
)
_LEAST_SHARED_WORDS = 2


def questions_on(facts: Sequence[Fact], reader: Reader) -> list[Question]:
    """Return one question for each fact: the model's if it is usable, or else the sentence with a gap to fill."""
    sampling = Sampling(max_new_tokens=40)
    tasks = [Task(_ASKING.fill(fact.value, fact.sentence), (PERPLEXITY,), sampling=sampling) for fact in facts]
    results = extract(reader, tasks, "Writing questions")
    questions = []
    for number, (fact, result) in enumerate(zip(facts, results, strict=True)):
        language = Language.of(fact.sentence, fact.passages[fact.passage])
        question = result.answer.strip(' "“”')
        if not _is_usable(question, fact, language):
            question = _gap_question(fact)
        row = Row(question, fact.passages, references=[fact.value], id=f"{fact.name}-{number}", group=fact.name)
        questions.append(Question(row, evidence=[fact.passage], language=language.code))
    return questions


def _is_usable(question: str, fact: Fact, language: Language) -> bool:
    """Tell whether it is one question, about the fact's sentence, that does not give its answer away."""
    is_one_question = question.endswith(("?", "？")) and "\n" not in question
    shared = shared_stems(question, fact.sentence, language)
    return is_one_question and fact.value not in question and len(shared) >= _LEAST_SHARED_WORDS


def _gap_question(fact: Fact) -> str:
    with_gap = fact.sentence.replace(fact.value, "___")
    return f'What fills the gap in "{with_gap}"?'
