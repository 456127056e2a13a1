"""Has the model write a question for each fact of a user's documents."""

from collections.abc import Sequence

from featuregap_rag.engine.task import Task
from featuregap_rag.sampling import Sampling
from featuregap_rag.signals.reading import PERPLEXITY
from featuregap_rag.text.language import Language
from featuregap_rag.text.prompt import Template
from featuregap_rag.text.words import content_stems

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
    sampling = Sampling(max_new_tokens=40)
    tasks = [Task(_ASKING.fill(fact.value, fact.sentence), (PERPLEXITY,), None, sampling) for fact in facts]
    questions = []
    for number, (fact, written) in enumerate(zip(facts, extract(reader, tasks, "Writing questions"), strict=True)):
        language = Language.of(fact.sentence, fact.passages[fact.passage])
        asked = _usable(written.answer.strip(' "“”'), fact, language) or _gap(fact)
        row = Row(asked, fact.passages, references=[fact.value], id=f"{fact.name}-{number}", group=fact.name)
        questions.append(Question(row, [fact.passage], language.code))
    return questions


def _usable(question: str, fact: Fact, language: Language) -> str | None:
    shared = set(content_stems(question, language)).intersection(content_stems(fact.sentence, language))
    is_one_question = question.endswith(("?", "？")) and "\n" not in question
    return question if is_one_question and fact.value not in question and len(shared) >= _LEAST_SHARED_WORDS else None


def _gap(fact: Fact) -> str:
    return f'What fills the gap in "{fact.sentence.replace(fact.value, "___")}"?'
