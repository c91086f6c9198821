"""The networks in PyTorch, each as a module that takes tensors and gives tensors."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn


class Adapter(nn.Module):  # type: ignore[misc]
    """A module that owns a network's weights, and calls it through a function."""

    def __init__(self, network: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.call = network, call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(*inputs)


def timm_classifier(repository: str) -> nn.Module:
    return timm.create_model(f"hf-hub:{repository}", pretrained=True)


def untrained_vit(name: str) -> nn.Module:
    torch.manual_seed(0)
    return timm.create_model(name)


def untrained_cnn(name: str) -> nn.Module:
    """Random weights. The default batch-norm statistics would shrink the result to about 1e-9."""
    torch.manual_seed(0)
    network = torchvision.models.get_model(name)
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.uniform_(norm.weight, 0.5, 1.5)
            nn.init.normal_(norm.bias, 0.5, 0.2)
            norm.momentum = 1.0
    network.train()(torch.randn(2, 3, 224, 224))
    return network


def text_encoder(repository: str) -> nn.Module:
    network = transformers.AutoModel.from_pretrained(repository)

    def call(ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        return network(ids, attention_mask=mask, token_type_ids=types).last_hidden_state

    return Adapter(network, call)


def language_model(repository: str) -> nn.Module:
    network = transformers.AutoModelForCausalLM.from_pretrained(repository)
    return Adapter(network, lambda ids: network(ids, use_cache=False).logits)


def cached_language_model(repository: str) -> nn.Module:
    """Takes each layer's past keys and values, and gives them back, extended, after the logits."""
    network = transformers.AutoModelForCausalLM.from_pretrained(repository)

    def call(ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = network(ids, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    return Adapter(network, call)


def translator(repository: str) -> nn.Module:
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(repository)

    def call(ids: Tensor, mask: Tensor, target: Tensor) -> Tensor:
        return network(ids, attention_mask=mask, decoder_input_ids=target, use_cache=False).logits

    return Adapter(network, call)


def image_classifier(repository: str) -> nn.Module:
    network = transformers.AutoModelForImageClassification.from_pretrained(repository)
    return Adapter(network, lambda image: network(image).logits)


def speech_encoder(repository: str) -> nn.Module:
    network = transformers.AutoModel.from_pretrained(repository).get_encoder()
    return Adapter(network, lambda features: network(features).last_hidden_state)
