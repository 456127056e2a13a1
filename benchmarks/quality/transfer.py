"""Other models and languages: `python -m benchmarks.quality.transfer [models] [languages]`."""

import sys

from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE, Template

from .. import store
from ..models import DEFAULT, OLMO, SMALL, examples_of, shipped
from ..sets import LANGUAGES, load, xquad
from ..shipping.priors import FAMILIES, as_served, logprob_probe, priors
from .own_answers import columns_of

SETS = ("hotpotqa", "squad")
_ROWS = {DEFAULT: 300, SMALL: 150, OLMO: 150}  # of each set
# Under the English template the model answers in English, which the references cannot grade.
_TRANSLATED = {
    "de": "Kontext:\n{context}\n\nFrage: {question}\n\nAntworte anhand des Kontexts in einem kurzen Satz auf Deutsch.",
    "es": "Contexto:\n{context}\n\nPregunta: {question}\n\nResponde según el contexto en una frase corta en español.",
    "ru": "Контекст:\n{context}\n\nВопрос: {question}\n\nОтветь по контексту одним коротким предложением на русском.",
    "zh": "背景：\n{context}\n\n问题：{question}\n\n请根据背景，用一句简短的中文回答。",
}


def models() -> None:
    """Store each model's scores. The prior and the probe for log-probabilities are fitted without its family."""
    found = []
    for model, count in _ROWS.items():
        others = [family for family in FAMILIES if family != model]
        prior, _ = priors(others)
        served = logprob_probe(others)
        for name in SETS:
            examples = examples_of(model, load(name, "test", count))
            probes = {"prior": prior.linear, "pretrained": shipped(model).linear}
            columns = columns_of(name, examples, probes) | {"model": [model] * len(examples)}
            by_server = columns_of(name, as_served(examples), {"logprobs": served.linear})
            found += store.as_rows(columns | {"logprobs": by_server["logprobs"]})
    store.save("models", found)


def languages() -> None:
    """Store the shipped probe's scores on XQuAD in each language."""
    probes = {"shipped": shipped(DEFAULT).linear}
    found = []
    for code in LANGUAGES:
        template = DEFAULT_TEMPLATE
        if code in _TRANSLATED:
            template = Template.from_text(_TRANSLATED[code])
        examples = examples_of(DEFAULT, xquad(code), template=template)
        found += store.as_rows(columns_of(code, examples, probes))
    store.save("languages", found)


if __name__ == "__main__":
    parts = {"models": models, "languages": languages}
    for part in sys.argv[1:] or parts:
        parts[part]()
