"""The second models that baselines consult: one for entailment, and one for similarity."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sentence_transformers import CrossEncoder, SentenceTransformer

from featuregap_rag.engine.model import pick_device, pick_dtype

ENTAILMENT = "cross-encoder/nli-deberta-v3-small"
SIMILARITY = "sentence-transformers/all-MiniLM-L6-v2"


class TextModels:
    def __init__(self, entailment: str, similarity: str) -> None:
        self.names = entailment, similarity
        self._settings = {"model_kwargs": {"dtype": pick_dtype(pick_device())}}

    def infer(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Return for each premise and claim the probabilities of entailment and of contradiction."""
        distinct = list(dict.fromkeys(pairs))
        labels = [label.casefold() for _, label in sorted(self._entailment.config.id2label.items())]
        found = self._entailment.predict(distinct, batch_size=16, apply_softmax=True, convert_to_tensor=True)
        chosen = found.float().cpu().numpy()[:, [labels.index("entailment"), labels.index("contradiction")]]
        by_pair = dict(zip(distinct, chosen, strict=True))
        return np.array([by_pair[pair] for pair in pairs])

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each text."""
        vectors = self._similarity.encode(list(texts), convert_to_tensor=True).float().cpu().numpy()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    @cached_property
    def _entailment(self) -> Any:
        return CrossEncoder(self.names[0], **self._settings)

    @cached_property
    def _similarity(self) -> Any:
        return SentenceTransformer(self.names[1], **self._settings)
