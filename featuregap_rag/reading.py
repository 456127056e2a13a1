from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    state_layers: tuple[int, ...]
    attention_layers: tuple[int, ...] = ()
    logits: bool = True
