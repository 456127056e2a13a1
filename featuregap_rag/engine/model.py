"""A Transformers causal language model with its tokenizer, on the device and in the dtype that suit this machine."""

import inspect
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ..errors import FeatureGapError, describe
from ..probe.fingerprint import Fingerprint
from .attention import tap_attention
from .encoding import Encoder
from .fingerprint import take_fingerprint

_UNSTATED_WINDOW = 32_768


def pick_device() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


def pick_dtype(device: str) -> torch.dtype:
    """Half precision only where the hardware has it: emulated bfloat16 is seven times slower than float32."""
    if device == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    if device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16


class LanguageModel:
    def __init__(self, module: Any, tokenizer: Any, name: str) -> None:
        self.module = module.eval()
        self.name = name
        self.encoder = Encoder(tokenizer)
        base = (
            module.get_base_model() if hasattr(module, "peft_config") and hasattr(module, "get_base_model") else module
        )
        config = base.config.get_text_config(decoder=True)
        self.layers = _decoder_layers(base, config.num_hidden_layers)
        self.window: int = getattr(config, "max_position_embeddings", None) or _UNSTATED_WINDOW
        self.arguments = frozenset(inspect.signature(base.forward).parameters)
        # Recurrent states cannot be padded, sliced or shared, so such models run one row at a time.
        caches = {type(layer) for layer in DynamicCache(config=config).layers}
        is_stateful = getattr(base, "_is_stateful", False)
        self.has_plain_cache = not is_stateful and caches <= {DynamicLayer, DynamicSlidingWindowLayer}
        # A tree of answers needs one mask of ours to serve every layer, and positions that are not the cache's.
        takes_a_mask = config._attn_implementation == "sdpa" and not getattr(config, "alibi", False)
        self.can_branch = (
            not is_stateful and caches == {DynamicLayer} and takes_a_mask and "position_ids" in self.arguments
        )
        tap_attention(config._attn_implementation)
        stated = base.generation_config.eos_token_id
        ends = {tokenizer.eos_token_id, *(stated if isinstance(stated, list) else [stated])}
        self.end_ids: list[int] = sorted(ends - {None})

    @classmethod
    def load(cls, model: Any, tokenizer: Any = None, device: str | None = None, dtype: Any = None) -> "LanguageModel":
        """From a hub name, a folder or a loaded model. A loaded model stays where and as it is."""
        is_name = isinstance(model, str | os.PathLike)
        name = os.fspath(model) if is_name else getattr(model, "name_or_path", "")
        if is_name and (name.startswith(".") or Path(name).is_absolute()) and not Path(name).is_dir():
            raise FeatureGapError(f"cannot load the model {name!r}: there is no such folder")
        if tokenizer is None and not name:
            raise FeatureGapError("this model has no name to find its tokenizer by; pass tokenizer=")
        try:
            if is_name:
                device = device or pick_device()
                dtype = dtype or pick_dtype(pick_device() if device == "auto" else device)
                model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, device_map=device)
            if tokenizer is None:
                tokenizer = AutoTokenizer.from_pretrained(name)
        except Exception as error:  # the hub, the weight readers and the configs each raise their own kinds
            raise FeatureGapError(f"cannot load the model {name!r}: {describe(error)[:300]}") from error
        return cls(model, tokenizer, str(Path(name).resolve()) if name and Path(name).is_dir() else name)

    @property
    def device(self) -> torch.device:
        return self.module.get_input_embeddings().weight.device

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return take_fingerprint(self.module, self.encoder.tokenizer)


def _decoder_layers(model: Any, count: int) -> torch.nn.ModuleList:
    for module in model.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == count:
            return module
    raise FeatureGapError(f"cannot find the {count} decoder layers of {type(model).__name__}")
