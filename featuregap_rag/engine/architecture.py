"""What sets a checkpoint apart from a plain decoder, as its configuration tells it."""

from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    LogitsProcessorList,
    NoRepeatNGramLogitsProcessor,
    RepetitionPenaltyLogitsProcessor,
    SuppressTokensLogitsProcessor,
)
from transformers.models.auto import modeling_auto

_PAST_FLOAT16 = ("gemma3", "glm4")  # families whose activations pass 65,504


def overflows_in_float16(model_type: str) -> bool:
    return model_type.startswith(_PAST_FLOAT16) and "moe" not in model_type


def auto_class(model_type: str) -> Any:
    """Some checkpoints, such as Mistral 3's, load only together with their vision tower."""
    is_causal = model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    sees = model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    return AutoModelForImageTextToText if sees and not is_causal else AutoModelForCausalLM


def penalties(settings: Any) -> LogitsProcessorList:
    """What `generate` does to this checkpoint's logits even when it is greedy."""
    steps: tuple[tuple[Any, Any], ...] = (
        (
            RepetitionPenaltyLogitsProcessor,
            settings.repetition_penalty != 1 and float(settings.repetition_penalty or 0),
        ),
        (NoRepeatNGramLogitsProcessor, settings.no_repeat_ngram_size),
        (SuppressTokensLogitsProcessor, settings.suppress_tokens),
    )
    return LogitsProcessorList(step(value) for step, value in steps if value)


def rope_switch(config: Any) -> int | None:
    """LongRoPE turns every position of a pass by other angles once any of them is past this length."""
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = [each for each in (rope, *rope.values()) if isinstance(each, dict) and each.get("rope_type") == "longrope"]
    return min((each["original_max_position_embeddings"] for each in kinds), default=None)


def batch_limit(config: Any) -> int | None:
    """Past this length, a row's result would depend on the other rows of its batch."""
    if getattr(config, "attn_temperature_tuning", False):  # Llama 4 counts padding as positions there
        return config.floor_scale - 1
    return rope_switch(config)


def attention_chunk(config: Any, layer: int) -> int | None:
    kinds = getattr(config, "layer_types", None)
    return config.attention_chunk_size if kinds and kinds[layer] == "chunked_attention" else None


def main_stream(states: torch.Tensor, config: Any) -> torch.Tensor:
    """Batch, position, width, also where a layer passes on several residual streams."""
    if states.ndim == 3:
        return states
    active = getattr(config, "altup_active_idx", None)  # Gemma 3n puts its streams first; hyper-connections, third
    return states.mean(2) if active is None else states[active]
