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
_OWN_MASKS = ("doge",)  # families that make attention masks of their own


def overflows_in_float16(model_type: str) -> bool:
    return model_type.startswith(_PAST_FLOAT16) and "moe" not in model_type


def auto_class(model_type: str) -> Any:
    """Return the class that loads this kind of checkpoint. Some, such as Mistral 3's, need their vision tower."""
    is_causal = model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    takes_images = model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    if takes_images and not is_causal:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def penalties(generation_config: Any) -> LogitsProcessorList:
    """Return what `generate` does to this checkpoint's logits even when it is greedy."""
    processors = LogitsProcessorList()
    if generation_config.repetition_penalty and generation_config.repetition_penalty != 1:
        processors.append(RepetitionPenaltyLogitsProcessor(float(generation_config.repetition_penalty)))
    if generation_config.no_repeat_ngram_size:
        processors.append(NoRepeatNGramLogitsProcessor(generation_config.no_repeat_ngram_size))
    if generation_config.suppress_tokens:
        processors.append(SuppressTokensLogitsProcessor(generation_config.suppress_tokens))
    return processors


def rope_switch(config: Any) -> int | None:
    """Return the length past which LongRoPE turns every position of a pass by other angles; None without LongRoPE."""
    rope = getattr(config, "rope_parameters", None) or {}
    lengths = []
    for parameters in (rope, *rope.values()):  # one set for the model, or one for each kind of layer
        if isinstance(parameters, dict) and parameters.get("rope_type") == "longrope":
            lengths.append(parameters["original_max_position_embeddings"])
    return min(lengths, default=None)


def shared_pass_limit(module: Any, config: Any) -> float:
    """Return the longest sequence that can be read in pieces and beside others. Recurrent states allow neither."""
    cache_kinds = {type(layer) for layer in DynamicCache(config=config).layers}
    caches_only_keys = cache_kinds <= {DynamicLayer, DynamicSlidingWindowLayer}
    is_recurrent = getattr(module, "_is_stateful", False) or not caches_only_keys
    if is_recurrent or config.model_type in _OWN_MASKS or not module.is_backend_compatible():
        return 0
    limits = [rope_switch(config)]
    if getattr(config, "attn_temperature_tuning", False):  # Llama 4's temperature goes by a token's place in its pass
        limits.append(config.floor_scale - 1)
    for layer in range(config.num_hidden_layers):
        limits.append(attention_chunk(config, layer))
    return min(filter(None, limits), default=math.inf)


def windows(config: Any) -> dict[int, int]:
    """Return how far back each sliding layer looks, by the layer's index."""
    layers = enumerate(DynamicCache(config=config).layers)
    return {index: layer.sliding_window for index, layer in layers if isinstance(layer, DynamicSlidingWindowLayer)}


def own_cache(config: Any) -> DynamicCache | None:
    """Return the model's usual cache, changed to keep the keys past its windows, since attention is read from them.

    A model without sliding layers gets None, and makes its cache itself.
    """
    cache = DynamicCache(config=config)
    sliding = [index for index, layer in enumerate(cache.layers) if type(layer) is DynamicSlidingWindowLayer]
    if not sliding:
        return None
    for index in sliding:
        cache.layers[index] = DynamicLayer()
    return cache


def attention_chunk(config: Any, layer: int) -> int | None:
    """Return the length of the chunks within which this layer attends; None if it has no chunks."""
    layer_types = getattr(config, "layer_types", None)
    if layer_types and layer_types[layer] == "chunked_attention":
        return config.attention_chunk_size
    return None


def main_stream(states: torch.Tensor, config: Any) -> torch.Tensor:
    """Return a layer's output as (batch, position, width), also where it passes on several residual streams."""
    if states.ndim == 3:
        return states
    active = getattr(config, "altup_active_idx", None)
    if active is not None:  # Gemma 3n has its streams on the first axis
        return states[active]
    return states.mean(2)  # hyper-connections have theirs on the third
