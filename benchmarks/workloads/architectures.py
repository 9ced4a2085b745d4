"""Architectures from transformers, a layer or two deep, with random weights."""

import torch
import transformers as hf

_TEXT = {"vocab_size": 512, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "use_cache": False}
TEXT = ("gemma2", "bloom", "falcon", "gptj", "albert", "mpnet", "roformer", "convbert", "stablelm")
IMAGE = {
    "segformer": {"depths": [1, 1, 1, 1]},
    "beit": {"num_hidden_layers": 1, "hidden_size": 192, "intermediate_size": 768, "use_relative_position_bias": True},
    "regnet": {"depths": [1, 1, 1, 1]},
    "mobilevitv2": {"n_attn_blocks": [1, 1, 1], "width_multiplier": 0.5},
    "focalnet": {"depths": [1, 1, 1, 1], "embed_dim": 48},
}


def architecture(family, rng, dtype):
    """A module and its input."""
    if family in IMAGE:
        config, side = hf.AutoConfig.for_model(family, **IMAGE[family]), 224
        x = torch.randn(rng.choice([1, 2]), 3, side, side, dtype=dtype)
        x = x.contiguous(memory_format=rng.choice([torch.contiguous_format, torch.channels_last]))
    else:
        width = rng.choice([256, 512, 1024])
        sizes = {"hidden_size": width, "intermediate_size": 3 * width, "num_hidden_layers": 1}
        config = hf.AutoConfig.for_model(family, num_attention_heads=4, num_key_value_heads=2, **sizes, **_TEXT)
        x = torch.randint(3, 512, (rng.choice([1, 2, 4]), rng.choice([32, 100, 128, 256])))
    return hf.AutoModel.from_config(config, attn_implementation="eager").to(dtype), x
