"""Other models, prompts and languages: `python -m benchmarks.quality.transfer [models] [prompts] [languages]`."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from llama_index.core.chat_engine.context import DEFAULT_CONTEXT_TEMPLATE
from llama_index.core.prompts.chat_prompts import CHAT_TEXT_QA_PROMPT
from llama_index.core.prompts.default_prompts import DEFAULT_TEXT_QA_PROMPT

from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.graders import Verdict, make_grader
from featuregap_rag.calibrate.readings.examples import Example
from featuregap_rag.calibrate.readings.extraction import extract
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.text.language import Language
from featuregap_rag.text.prompts.finding import find_prompt
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE, Template

from .. import store
from ..models import DEFAULT, OLMO, SMALL, examples_of, reader_of, shipped, sources_of
from ..sets import LANGUAGES, load, xquad
from ..shipping.priors import FAMILIES, as_served, logprob_probe, priors
from .own_answers import DRAWS, FEW_LABELS, calibrated, columns_of, fitter_of

SETS = ("hotpotqa", "squad")
_ROWS = {DEFAULT: 300, SMALL: 150, OLMO: 150}  # of each set
_PROMPT_ROWS = 75
# Under the English template the model answers in English, which the references cannot grade.
_TRANSLATED = {
    "de": "Kontext:\n{context}\n\nFrage: {question}\n\nAntworte anhand des Kontexts in einem kurzen Satz auf Deutsch.",
    "es": "Contexto:\n{context}\n\nPregunta: {question}\n\nResponde según el contexto en una frase corta en español.",
    "ru": "Контекст:\n{context}\n\nВопрос: {question}\n\nОтветь по контексту одним коротким предложением на русском.",
    "zh": "背景：\n{context}\n\n问题：{question}\n\n请根据背景，用一句简短的中文回答。",
}


def _turns(*pairs: tuple[str, str]) -> list[dict[str, Any]]:
    return [{"role": role, "content": content} for role, content in pairs]


def _agent(question: str, passages: list[str]) -> list[dict[str, Any]]:
    """What LangChain's `create_agent` sends once its retriever tool has run."""
    call = {"type": "function", "id": "call00001", "function": {"name": "search", "arguments": {"query": question}}}
    searched = {"role": "assistant", "content": "", "tool_calls": [call]}
    return [*_turns(("user", question)), searched, *_turns(("tool", "\n\n".join(passages)))]


def _query_engine(question: str, passages: list[str]) -> list[dict[str, Any]]:
    messages = CHAT_TEXT_QA_PROMPT.format_messages(context_str="\n\n".join(passages), query_str=question)
    return _turns(*((each.role.value, each.content) for each in messages))


def _completion(question: str, passages: list[str]) -> list[dict[str, Any]]:
    return _turns(("user", DEFAULT_TEXT_QA_PROMPT.format(context_str="\n\n".join(passages), query_str=question)))


def _chat_engine(question: str, passages: list[str]) -> list[dict[str, Any]]:
    return _turns(("system", DEFAULT_CONTEXT_TEMPLATE.format(context_str="\n\n".join(passages))), ("user", question))


def _question_first(question: str, passages: list[str]) -> list[dict[str, Any]]:
    listed = "\n\n".join(f"[{number}] {passage}" for number, passage in enumerate(passages, 1))
    system = "You are a research assistant. State the answer in a sentence, and cite its source by number."
    return _turns(("system", system), ("user", f"Query: {question}\n\nSources:\n{listed}"))


PROMPTS: dict[str, Callable[[str, list[str]], list[dict[str, Any]]]] = {
    "LlamaIndex's query engine": _query_engine,
    "LlamaIndex's, for completion models": _completion,
    "LlamaIndex's chat engine": _chat_engine,
    "LangChain's agent, with a tool's result": _agent,
    "The question first, with citations": _question_first,
}


def models() -> None:
    """The prior and the probe for log-probabilities are fitted anew without the model's family."""
    found = []
    for model, count in _ROWS.items():
        others = [each for each in FAMILIES if each != model]
        prior, served = priors(others)[0], logprob_probe(others)
        for name in SETS:
            examples = examples_of(model, load(name, "test", count))
            probes = {"prior": prior.linear, "pretrained": shipped(model).linear} | dict(
                _with_labels(model, name, prior)
            )
            columns = columns_of(name, examples, probes) | {"model": [model] * len(examples)}
            by_server = columns_of(name, as_served(examples), {"logprobs": served.linear})
            found += store.as_rows(columns | {"logprobs": by_server["logprobs"]})
    store.save("models", found)


def _with_labels(model: str, name: str, prior: Any) -> Iterator[tuple[str, Any]]:
    labelled = examples_of(model, load(name, "calibration", None if model == DEFAULT else FEW_LABELS))
    for column, start in (("prior", prior), ("pretrained", shipped(model))):
        fitter = fitter_of(labelled, start, model=model)
        for draw in range(DRAWS):
            few = np.sort(np.random.default_rng(draw).permutation(len(labelled))[:FEW_LABELS])
            yield f"{column}_64_{draw}", calibrated(fitter, few)


def under_prompt(name: str, rows: list[dict[str, Any]]) -> list[Example]:
    """The question and the passages are found as `Scorer.chat` finds them, with no hint."""
    read, grader = read_rows(rows), make_grader("match")
    prompts = [find_prompt(PROMPTS[name](row.question, row.context)) for row in read]
    if missed := prompts.count(None):
        raise SystemExit(f"{name}: nothing was found in {missed} of {len(prompts)} prompts")
    tasks = [
        replace(Framing().task(row, sources_of(DEFAULT)), prompt=each) for row, each in zip(read, prompts, strict=True)
    ]
    results = zip(read, extract(reader_of(DEFAULT), tasks, name), strict=True)
    graded = (
        (row, each, grader.grade(row.question, each.answer, row.references)) for row, each in results if each.reading
    )
    return [
        Example(row, each.answer, verdict is Verdict.WRONG, each.reading)
        for row, each, verdict in graded
        if verdict is not Verdict.NOT_ATTEMPTED
    ]


def prompts() -> None:
    probes, found = {"shipped": shipped(DEFAULT).linear}, []
    for name in SETS:
        rows = load(name, "test", _PROMPT_ROWS)
        answers = {"The probe's template": examples_of(DEFAULT, rows)} | {
            each: under_prompt(each, rows) for each in PROMPTS
        }
        for prompt, examples in answers.items():
            found += store.as_rows(columns_of(name, examples, probes) | {"prompt": [prompt] * len(examples)})
    store.save("prompts", found)


def languages() -> None:
    probes, found = {"shipped": shipped(DEFAULT).linear}, []
    for code in LANGUAGES:
        template = Template.from_text(_TRANSLATED[code]) if code in _TRANSLATED else DEFAULT_TEMPLATE
        examples = examples_of(DEFAULT, xquad(code), template=template)
        in_language = [Language.of(each.answer).code == code for each in examples]
        found += store.as_rows(columns_of(code, examples, probes) | {"in_language": in_language})
    store.save("languages", found)


if __name__ == "__main__":
    parts = {"models": models, "prompts": prompts, "languages": languages}
    for part in sys.argv[1:] or parts:
        parts[part]()
