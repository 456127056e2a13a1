"""An example as a claim head learns from it, token by token."""

from dataclasses import dataclass

import numpy as np

from featuregap_rag.signals.claims import MEASURES, PLACES

from ...readings.examples import Example
from ..marks import marked_tokens


@dataclass(frozen=True)
class LabelledAnswer:
    inputs: np.ndarray  # token, input
    claim_of_token: np.ndarray
    marked: np.ndarray  # whether each token is in a fault
    is_wrong: bool
    is_explained: bool  # it is right, or it is known what is wrong with it
    family: str  # shared by a right answer and its corrupted copies

    @classmethod
    def of(cls, example: Example) -> "LabelledAnswer":
        """Return the example's measures, with its row's faults as labels of tokens."""
        places = example.reading[PLACES]
        faults = example.row.faults
        marked = marked_tokens(places, faults)
        family, _, _ = str(example.row.id).rpartition("/")
        return cls(
            inputs=example.reading[MEASURES],
            claim_of_token=places[:, 0],
            marked=marked,
            is_wrong=example.wrong,
            is_explained=not example.wrong or faults == [] or bool(marked.any()),
            family=family or example.key,
        )

    @property
    def claim_count(self) -> int:
        return self.claim_of_token[-1] + 1

    @property
    def gives_nothing(self) -> bool:
        """Whether it is wrong because it does not answer the question, with no false claim."""
        return self.is_wrong and self.is_explained and not self.marked.any()
