"""The baselines for speed: what one would write with Transformers alone."""

from typing import Any

import torch
from transformers import AttentionInterface

from featuregap_rag.engine.kernels import attend
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.twin import twin_of


def with_our_kernels(model: LanguageModel) -> Any:
    """Return a model for one unpadded row, with our weights as they are laid out and our attention kernel."""

    def attention(_module: Any, query: Any, key: Any, value: Any, _mask: Any, scaling: float, **_: Any) -> Any:
        return attend(query[0], key[0], value[0], scaling).transpose(0, 1)[None].contiguous(), None

    AttentionInterface.register("our_kernel", attention)
    return twin_of(model.module, "our_kernel")


def prompt_ids(model: Any, tokenizer: Any, messages: list[dict[str, str]]) -> torch.Tensor:
    encoded = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    return encoded["input_ids"].to(model.device)


@torch.inference_mode()
def generate(model: Any, tokenizer: Any, messages: list[dict[str, str]], length: int) -> str:
    ids = prompt_ids(model, tokenizer, messages)
    settings = {"max_new_tokens": length, "min_new_tokens": length, "do_sample": False}
    tokens = model.generate(ids, attention_mask=torch.ones_like(ids), **settings)
    return tokenizer.decode(tokens[0, ids.shape[1] :], skip_special_tokens=True)


@torch.inference_mode()
def forward(model: Any, tokenizer: Any, messages: list[dict[str, str]], answer: str, states: bool = False) -> Any:
    """Return the answer's log-probability or, with `states`, its mean state at every layer."""
    answer_ids = tokenizer(answer, add_special_tokens=False, return_tensors="pt")["input_ids"].to(model.device)
    ids = torch.cat([prompt_ids(model, tokenizer, messages), answer_ids], 1)
    count = answer_ids.shape[1]
    output = model(ids, logits_to_keep=count + 1, use_cache=False, output_hidden_states=states)
    if states:
        return torch.stack([layer[0, -count - 1 : -1].float().mean(0) for layer in output.hidden_states[1:]]).cpu()
    return output.logits[0, :-1].float().log_softmax(-1).gather(1, answer_ids.T).sum().item()
