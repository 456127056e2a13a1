"""The frozen checker: a low-rank adapter and a token head, as arrays. The engine runs them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..signals.checker import FAULTS, FEATURES, MEASURE_COUNT, PLACES, REPLY, REPLY_KINDS
from ..signals.reading import Reading
from .verdict import Verdict, first_tokens

_SURELY_CLAIMS_NOTHING = 0.9


@dataclass(frozen=True, eq=False)
class Checker:
    layers: tuple[int, ...]  # whose states the head reads
    adapter: Mapping[str, np.ndarray]  # "LAYER.MATRIX.down" and "LAYER.MATRIX.up"; the matrix gains up @ down
    head: Mapping[str, np.ndarray]
    miss_lead: float = 0.0  # added to the log-odds that a reply misses the question

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> "Checker":
        """Assemble what `tensors` gave. Raise ValueError if it cannot be a checker."""
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("its checker has values that are not finite")
        layers = tuple(int(layer) for layer in tensors["layers"])
        (miss_lead,) = tensors.get("miss_lead", [0.0])
        checker = cls(layers, tensors_under("adapter", tensors), tensors_under("head", tensors), float(miss_lead))
        if len(checker.head["centre"]) != checker.head["reply.weight"].shape[1] + MEASURE_COUNT:
            raise ValueError("its checker's head has the wrong shape")
        return checker

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        adapter = {f"adapter.{name}": tensor for name, tensor in self.adapter.items()}
        head = {f"head.{name}": tensor for name, tensor in self.head.items()}
        tensors = {"layers": np.array(self.layers, np.float32), **adapter, **head}
        if self.miss_lead:
            tensors["miss_lead"] = np.array([self.miss_lead], np.float32)
        return dict(sorted(tensors.items()))

    @cached_property
    def id(self) -> str:
        """A digest of the weights that a reading depends on."""
        content = hashlib.sha256()
        for name, tensor in replace(self, miss_lead=0.0).tensors.items():
            content.update(name.encode() + tensor.tobytes())
        return content.hexdigest()[:32]

    @cached_property
    def features_id(self) -> str:
        """A digest of all but its last layer. Checkers that share it give a token the same features."""
        return self.with_last_layer(np.zeros_like(self.last_layer)).id

    @cached_property
    def last_layer(self) -> np.ndarray:
        """The weight of each of a token's features, and then the bias."""
        return np.concatenate([self.head["direct.weight"][0], self.head["output.weight"][0], self.head["direct.bias"]])

    def with_last_layer(self, weights: np.ndarray) -> "Checker":
        direct, output, bias = np.split(weights.astype(np.float32), [len(self.head["centre"]), -1])
        changed = {"direct.weight": direct[None], "output.weight": output[None], "direct.bias": bias}
        return replace(self, head={**self.head, **changed})

    def faults(self, reading: Reading) -> np.ndarray:
        """Return each token's log-odds of showing a fault."""
        if FAULTS in reading:
            return reading[FAULTS]
        return reading[FEATURES].astype(np.float32) @ self.last_layer[:-1] + self.last_layer[-1]

    def __call__(self, reading: Reading) -> Verdict:
        """Pool the tokens into claims. The worst claim decides, so that mild doubts do not add up in a long answer."""
        places = reading[PLACES]
        tokens = self.faults(reading).astype(np.float64)
        claims = np.logaddexp.reduceat(tokens, first_tokens(places))
        unbacked = float(claims.max())
        reply = dict(zip(REPLY_KINDS, reading[REPLY].tolist(), strict=True))
        misses = reply["misses"] - np.logaddexp(reply["answers"], reply["claims_nothing"])
        misses += self.miss_lead - np.log(len(claims))  # each claim is another chance to answer
        return Verdict(places, tokens, claims, unbacked, max(unbacked, float(misses)))

    def claims_nothing(self, reading: Reading) -> bool:
        """Tell whether the reply is only small talk, a question back or a refusal."""
        probability = np.exp(reading[REPLY][REPLY_KINDS.index("claims_nothing")])
        return bool(probability >= _SURELY_CLAIMS_NOTHING or (probability >= 0.5 and self(reading).unbacked < 0))


def tensors_under(group: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the tensors whose names begin with "GROUP.", by the rest of their names."""
    prefix = f"{group}."
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
