"""A Transformers causal language model with its tokenizer, on the device and in the dtype that suit this machine."""

import inspect
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from transformers import AutoTokenizer, PreTrainedConfig
from transformers.utils.hub import resolve_revision

from ..errors import FeatureGapError, describe
from ..probe.checker import Checker
from ..probe.fingerprint import Fingerprint
from ..text.thinking import before_answer, has_closing_tag, opening_of
from . import architecture
from .checking.adapter import Adapter
from .encoding import Encoder
from .fingerprint import take_fingerprint
from .kernels import cpu_has_bfloat16, prepack
from .twin import can_be_twinned, twin_of

_UNSTATED_WINDOW = 32_768
_OPENING_TOKENS = 4


def pick_device() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


def pick_dtype(device: str, model_type: str = "") -> torch.dtype:
    """Half precision only where the hardware has it: emulated bfloat16 is seven times slower than float32."""
    if device == "cpu":
        return torch.bfloat16 if cpu_has_bfloat16() else torch.float32
    if device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32 if architecture.overflows_in_float16(model_type) else torch.float16


class LanguageModel:
    def __init__(self, module: Any, tokenizer: Any, name: str, revision: str | None = None) -> None:
        self.module = module
        self.name, self.revision = name, revision  # the commit on the hub, if we loaded it from there
        self.is_borrowed = False  # it is a user's object, which may change
        self.encoder = Encoder(tokenizer)
        base = (
            module.get_base_model() if hasattr(module, "peft_config") and hasattr(module, "get_base_model") else module
        )
        self.config = config = base.config.get_text_config(decoder=True)
        if module.dtype == torch.float16 and architecture.overflows_in_float16(config.model_type):
            raise FeatureGapError(f"{config.model_type} models overflow in float16; load it in bfloat16 or float32")
        self.penalties = architecture.penalties(base.generation_config)
        self.rope_switch, self.windows = architecture.rope_switch(config), architecture.windows(config)
        self.layers = decoder_layers(base, config.num_hidden_layers)
        self.window: int = getattr(config, "max_position_embeddings", None) or _UNSTATED_WINDOW
        self.arguments = frozenset(inspect.signature(base.forward).parameters)
        self._can_twin = can_be_twinned(module)
        self._shared_pass_limit = architecture.shared_pass_limit(base, config) if self._can_twin else 0
        stated = base.generation_config.eos_token_id
        ends = {tokenizer.eos_token_id, *(stated if isinstance(stated, list) else [stated])}
        self.end_ids: list[int] = sorted(ends - {None})
        self._adapters: WeakKeyDictionary[Checker, Adapter] = WeakKeyDictionary()
        self.encoder.own_opening = self._own_opening()

    @classmethod
    def load(
        cls,
        model: Any,
        tokenizer: Any = None,
        device: str | None = None,
        dtype: Any = None,
        revision: str | None = None,
        *,
        for_training: bool = False,
    ) -> "LanguageModel":
        """From a hub name, a folder or a loaded model. A loaded model stays where and as it is."""
        is_name = isinstance(model, str | os.PathLike)
        name = os.fspath(model) if is_name else getattr(model, "name_or_path", "")
        if is_name and (name.startswith(".") or Path(name).is_absolute()) and not Path(name).is_dir():
            raise FeatureGapError(f"cannot load the model {name!r}: there is no such folder")
        if tokenizer is None and not name:
            raise FeatureGapError("this model has no name to find its tokenizer by; pass tokenizer=")
        commit = None
        try:
            if is_name and not Path(name).is_dir():
                revision = resolve_revision(name, revision)
                commit = getattr(revision, "resolved", revision)
            if is_name:
                kind = PreTrainedConfig.get_config_dict(name, revision=revision)[0].get("model_type", "")
                device = str(device or pick_device())
                dtype = dtype or pick_dtype(pick_device() if device == "auto" else device, kind)
                loader = architecture.auto_class(kind)
                model = loader.from_pretrained(name, revision=revision, dtype=dtype, device_map=device)
            if tokenizer is None:
                tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        except Exception as error:  # the hub, the weight readers and the configs each raise their own kinds
            raise FeatureGapError(f"cannot load the model {name!r}: {describe(error)[:300]}") from error
        loaded = cls(model, tokenizer, str(Path(name).resolve()) if name and Path(name).is_dir() else name, commit)
        loaded.is_borrowed = not is_name
        if is_name and not for_training:  # prepacked layers give no gradients
            # On a thread that ends, and its OpenMP team with it: an idle second team slows the scorer's own.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(loaded._prepack).result()
        return loaded

    def shares_passes(self, length: int) -> bool:
        """Whether a sequence of this length can be cached, read in chunks and batched. If not, it runs alone."""
        return length <= self._shared_pass_limit

    def adapter_of(self, checker: Any) -> Adapter:
        if checker not in self._adapters:
            self._adapters[checker] = Adapter(checker, self.layers)
        return self._adapters[checker]

    @cached_property
    def twin(self) -> Any:
        return twin_of(self.module).eval()

    @property
    def module_alone(self) -> Any:
        """For a sequence that runs alone. Only the twin tells its attention."""
        return self.twin if self._can_twin and self.config._attn_implementation != "eager" else self.module

    @property
    def device(self) -> torch.device:
        """Where a pass begins. Offloaded embeddings are brought there for each pass."""
        embeddings = self.module.get_input_embeddings()
        if embeddings.weight.is_meta:
            return torch.device(embeddings._hf_hook.execution_device)
        return embeddings.weight.device

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return take_fingerprint(self.module, self.encoder.tokenizer)

    def _prepack(self) -> None:
        _ = self.fingerprint  # which needs the weights as they were stored
        if self.shares_passes(1):  # other architectures may read a layer's weights themselves
            prepack(self.module, self.layers)

    @torch.inference_mode()
    def _own_opening(self) -> str:
        """A template that knows of thinking may leave it to the model, and only the model can say if it thinks."""
        template = str(self.encoder.tokenizer.chat_template)
        if not has_closing_tag(template):
            return ""
        prompt = self.encoder.messages([{"role": "user", "content": "Is 391 a prime number?"}])
        if before_answer(prompt.ending, template, "") or has_closing_tag(prompt.ending):
            return ""
        written: list[int] = []
        for _ in range(_OPENING_TOKENS):
            ids = torch.tensor([prompt.ids + written], device=self.device)
            with evaluating(self.module):
                written.append(int(self.module(input_ids=ids, use_cache=False).logits[0, -1].argmax()))
        return opening_of(self.encoder.tokenizer.decode(written))


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Switch dropout off for a while. The model may be a user's, who is training it."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


def decoder_layers(model: Any, count: int) -> torch.nn.ModuleList:
    for module in model.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == count:
            return module
    raise FeatureGapError(f"cannot find the {count} decoder layers of {type(model).__name__}")
