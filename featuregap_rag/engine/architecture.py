"""What sets a checkpoint apart from a plain decoder, as its configuration tells it."""

import math
from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    DynamicCache,
    LogitsProcessorList,
    NoRepeatNGramLogitsProcessor,
    RepetitionPenaltyLogitsProcessor,
    SuppressTokensLogitsProcessor,
)
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer
from transformers.models.auto import modeling_auto

_PAST_FLOAT16 = ("gemma3", "glm4")  # families whose activations pass 65,504
_OWN_MASKS = ("doge",)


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


def shared_pass_limit(module: Any, config: Any) -> float:
    """The longest sequence that can be read in pieces and beside others. Recurrent states allow neither."""
    kinds = {type(layer) for layer in DynamicCache(config=config).layers}
    is_recurrent = getattr(module, "_is_stateful", False) or not kinds <= {DynamicLayer, DynamicSlidingWindowLayer}
    if is_recurrent or config.model_type in _OWN_MASKS or not module.is_backend_compatible():
        return 0
    # Llama 4's temperature goes by a token's place in its pass.
    temperature = config.floor_scale - 1 if getattr(config, "attn_temperature_tuning", False) else None
    chunks = (attention_chunk(config, layer) for layer in range(config.num_hidden_layers))
    return min(filter(None, [rope_switch(config), temperature, *chunks]), default=math.inf)


def windows(config: Any) -> dict[int, int]:
    """How far back each sliding layer looks."""
    layers = enumerate(DynamicCache(config=config).layers)
    return {index: layer.sliding_window for index, layer in layers if isinstance(layer, DynamicSlidingWindowLayer)}


def own_cache(config: Any) -> DynamicCache | None:
    """The model's usual cache, if it must be made to keep the keys past its windows, which attention is read from."""
    cache = DynamicCache(config=config)
    sliding = [index for index, layer in enumerate(cache.layers) if type(layer) is DynamicSlidingWindowLayer]
    for index in sliding:
        cache.layers[index] = DynamicLayer()
    return cache if sliding else None


def attention_chunk(config: Any, layer: int) -> int | None:
    kinds = getattr(config, "layer_types", None)
    return config.attention_chunk_size if kinds and kinds[layer] == "chunked_attention" else None


def main_stream(states: torch.Tensor, config: Any) -> torch.Tensor:
    """Batch, position, width, also where a layer passes on several residual streams."""
    if states.ndim == 3:
        return states
    active = getattr(config, "altup_active_idx", None)  # Gemma 3n puts its streams first; hyper-connections, third
    return states.mean(2) if active is None else states[active]
