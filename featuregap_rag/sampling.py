"""How the model writes."""

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_MAX_NEW_TOKENS = 96


class Sampling(BaseModel):
    """Greedy unless `temperature` is above zero. Scores always come from the raw logits, before these filters."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_new_tokens: int | None = Field(default=None, ge=1)  # None: as many as the probe was fitted with
    max_thinking_tokens: int = Field(default=1024, ge=0)  # a reasoning model's, on top of `max_new_tokens`
    temperature: float = Field(default=0.0, ge=0)
    top_p: float = Field(default=1.0, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=1)
    seed: int | None = None
    stop: tuple[str, ...] = ()
