"""A Transformers causal language model with its tokenizer, on the device and in the dtype that suit this machine."""

import inspect
import os
from collections.abc import Iterator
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
from ..probe.choice import DEFAULT_MODEL
from ..probe.fingerprint import Fingerprint
from ..text.thinking import before_answer, has_closing_tag, opening_of
from . import architecture
from .checking.adapter import Adapter
from .encoding import Encoder
from .fingerprint import take_fingerprint
from .int8 import INT8, use_int8
from .kernels import cpu_has_bfloat16, cpu_has_int8
from .paging import page_out
from .prepacking import can_prepack, prepack
from .twin import can_be_twinned, twin_of

_UNSTATED_WINDOW = 32_768
_TRAINING_TOKENS = 1024  # of a usual context and batch
_OPENING_TOKENS = 4  # written at load, to see whether the model begins to think


def pick_device() -> str:
    """Return this machine's kind of accelerator, or "cpu"."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


def pick_dtype(device: str, model_type: str = "") -> torch.dtype:
    """Return half precision only where the hardware has it: emulated bfloat16 is seven times slower than float32."""
    if device == "cpu":
        return torch.bfloat16 if cpu_has_bfloat16() else torch.float32
    if device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32 if architecture.overflows_in_float16(model_type) else torch.float16


def _picks_int8(name: str, device: str | None, dtype: Any) -> bool:
    """Tell whether to run in 8 bits. Unless that is asked for, only the default model does: its loss is measured."""
    is_possible = str(device or pick_device()) == "cpu" and cpu_has_int8()
    if dtype == INT8 and not is_possible:
        raise FeatureGapError("int8 runs only on a CPU with AVX2; choose another dtype")
    if dtype:
        return dtype == INT8
    return is_possible and name == DEFAULT_MODEL and not cpu_has_bfloat16()


class LanguageModel:
    """A loaded model, its encoder, and what the engine has to know about its architecture."""

    def __init__(self, module: Any, tokenizer: Any, name: str, revision: str | None = None) -> None:
        self.module = module
        self.name = name
        self.revision = revision  # the commit on the hub, if we loaded it from there
        self.is_borrowed = False  # it is a user's object, which may change
        self.precision = str(module.dtype)
        self.encoder = Encoder(tokenizer)
        base = _without_peft(module)
        config = base.config.get_text_config(decoder=True)
        if module.dtype == torch.float16 and architecture.overflows_in_float16(config.model_type):
            raise FeatureGapError(f"{config.model_type} models overflow in float16; load it in bfloat16 or float32")
        self.config = config
        self.penalties = architecture.penalties(base.generation_config)
        self.rope_switch = architecture.rope_switch(config)
        self.windows = architecture.windows(config)
        self.layers = decoder_layers(base, config.num_hidden_layers)
        self.window: int = getattr(config, "max_position_embeddings", None) or _UNSTATED_WINDOW
        self.forward_arguments = frozenset(inspect.signature(base.forward).parameters)
        self._can_twin = can_be_twinned(module)
        self._shared_pass_limit = architecture.shared_pass_limit(base, config) if self._can_twin else 0
        self.end_ids = _end_ids(tokenizer, base.generation_config)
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
        """Load a model from a hub name or a folder, or take a loaded one, which stays where and as it is."""
        is_name = isinstance(model, str | os.PathLike)
        name = os.fspath(model) if is_name else getattr(model, "name_or_path", "")
        is_path = is_name and (name.startswith(".") or Path(name).is_absolute())
        if is_path and not Path(name).is_dir():
            raise FeatureGapError(f"cannot load the model {name!r}: there is no such folder")
        if tokenizer is None and not name:
            raise FeatureGapError("this model has no name to find its tokenizer by; pass tokenizer=")
        is_int8 = is_name and not for_training and _picks_int8(name, device, dtype)
        loaded_dtype = torch.float32 if dtype == INT8 else dtype
        if is_int8:
            loaded_dtype = "auto"  # as they are stored, so that the weights stay on the disk until they are needed
        commit = None
        try:
            if is_name and not Path(name).is_dir():
                revision = resolve_revision(name, revision)
                commit = getattr(revision, "resolved", revision)
            if is_name:
                model = _from_pretrained(name, revision, device, loaded_dtype)
            if tokenizer is None:
                tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        except Exception as error:  # the hub, the weight readers and the configs each raise their own kinds
            raise FeatureGapError(f"cannot load the model {name!r}: {describe(error)[:300]}") from error
        if name and Path(name).is_dir():
            name = str(Path(name).resolve())
        loaded = cls(model, tokenizer, name, commit)
        loaded.is_borrowed = not is_name
        if is_int8:
            loaded._use_int8(was_asked=dtype == INT8)
        elif is_name and not for_training:  # prepacked layers give no gradients
            loaded._prepack()
        return loaded

    def shares_passes(self, length: int) -> bool:
        """Return whether a sequence of this length can be cached, read in chunks and batched. If not, it runs solo."""
        return length <= self._shared_pass_limit

    @property
    def is_trainable(self) -> bool:
        """Whether it can get a checker: it is not quantised, and reads a tree of tokens, as recurrent models cannot."""
        is_plain = not (hasattr(self.module, "peft_config") or getattr(self.module, "is_quantized", False))
        return is_plain and self.shares_passes(_TRAINING_TOKENS)

    def adapter_of(self, checker: Any) -> Adapter:
        """Return the checker's adapter on this model. It is made once."""
        if checker not in self._adapters:
            self._adapters[checker] = Adapter(checker, self.layers)
        return self._adapters[checker]

    @cached_property
    def twin(self) -> Any:
        """The same model, attending through our function."""
        return twin_of(self.module).eval()

    @property
    def solo_module(self) -> Any:
        """The module for a sequence that runs solo: the twin where possible, since only it records attention."""
        if self._can_twin and self.config._attn_implementation != "eager":
            return self.twin
        return self.module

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

    def _use_int8(self, was_asked: bool) -> None:
        if self.shares_passes(1):  # other architectures may read a layer's weights themselves
            use_int8(self.module, len(self.layers))
            self.precision = INT8
            self._page_out()
        elif was_asked:
            raise FeatureGapError(f"{self.name} cannot run in int8; choose another dtype")
        else:
            self.precision = str(self.module.float().dtype)

    def _prepack(self) -> None:
        # Other architectures may read a layer's weights themselves.
        if self.shares_passes(1) and can_prepack(self.module):
            prepack(self.layers)
            self._page_out()

    def _page_out(self) -> None:
        """Leave the stored weights on the disk until they are used."""
        _ = self.fingerprint  # taken first, since it touches them all
        for parameter in self.module.parameters():
            page_out(parameter)

    @torch.inference_mode()
    def _own_opening(self) -> str:
        """Return the tag with which the model begins to think unprompted, or "".

        A template that knows of thinking may leave it to the model, and only the model can say if it thinks.
        """
        template = str(self.encoder.tokenizer.chat_template)
        if not has_closing_tag(template):
            return ""
        prompt = self.encoder.messages([{"role": "user", "content": "Is 391 a prime number?"}])
        if before_answer(prompt.ending, template, "") or has_closing_tag(prompt.ending):
            return ""  # the template has opened or closed the block itself
        written: list[int] = []
        for _ in range(_OPENING_TOKENS):
            ids = torch.tensor([prompt.ids + written], device=self.device)
            with evaluating(self.module):
                token = self.module(input_ids=ids, use_cache=False).logits[0, -1].argmax()
            written.append(int(token))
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
    """Return the model's list of `count` decoder layers, whatever its architecture calls it."""
    for module in model.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == count:
            return module
    raise FeatureGapError(f"cannot find the {count} decoder layers of {type(model).__name__}")


def _from_pretrained(name: str, revision: str | None, device: str | None, dtype: Any) -> Any:
    """Load the weights. A device or a dtype that is not given is picked for this machine."""
    config, _ = PreTrainedConfig.get_config_dict(name, revision=revision)
    model_type = config.get("model_type", "")
    device = str(device or pick_device())
    if not dtype:
        dtype = pick_dtype(pick_device() if device == "auto" else device, model_type)
    loader = architecture.auto_class(model_type)
    return loader.from_pretrained(name, revision=revision, dtype=dtype, device_map=device)


def _without_peft(module: Any) -> Any:
    if hasattr(module, "peft_config") and hasattr(module, "get_base_model"):
        return module.get_base_model()
    return module


def _end_ids(tokenizer: Any, generation_config: Any) -> list[int]:
    """Return the tokens that end a reply, according to either the tokenizer or the checkpoint."""
    stated = generation_config.eos_token_id
    if not isinstance(stated, list):
        stated = [stated]
    return sorted({tokenizer.eos_token_id, *stated} - {None})
