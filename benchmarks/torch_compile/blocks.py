"""Real architectures with random weights, in float32. Each maker returns a module and its inputs."""

import torch
import transformers as hf
from torch import nn
from torch.nn import functional as F

TOKENS = 256
SMALL = {"vocab_size": 1000, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = SMALL | {"hidden_size": 512, "intermediate_size": 1536, "num_attention_heads": 8, "use_cache": False}


class FirstOutput(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)[0]


def text(config, kind=None, tokens=TOKENS):
    module = kind(config) if kind else hf.AutoModel.from_config(config)
    return FirstOutput(module), [torch.randint(3, 1000, (1, tokens))]


def image(config):
    return FirstOutput(hf.AutoModel.from_config(config)), [torch.randn(1, 3, 224, 224)]


def stage(module, channels, side):
    return module, [torch.randn(1, channels, side, side)]


class UNet(nn.Module):
    """One level down and up, in the style of diffusion models."""

    def __init__(self, width=32):
        super().__init__()
        self.down, self.middle, self.up = (
            nn.Sequential(nn.GroupNorm(8, inputs), nn.SiLU(), nn.Conv2d(inputs, width, 3, padding=1))
            for inputs in (width, width, 2 * width)
        )

    def forward(self, x):
        skip = x + self.down(x)
        low = self.middle(F.avg_pool2d(skip, 2))
        return self.up(torch.cat([F.interpolate(low, scale_factor=2, mode="bilinear"), skip], 1))


def convnext(layer, config):
    return stage(layer(config, 96), 96, 56)


# By name: the families of the shipped timings that it resembles, which its model must not be trained on, and its maker.
BLOCKS = {
    "llama": (
        "llama olmo2 cohere rotary gemma2 stablelm",
        lambda: text(hf.LlamaConfig(num_hidden_layers=1, num_key_value_heads=2, **DECODER)),
    ),
    "qwen3": (
        "qwen3 olmo2 rotary gemma2",
        lambda: text(hf.Qwen3Config(num_hidden_layers=1, num_key_value_heads=4, **DECODER)),
    ),
    "phi": ("phi gpt_neox rotary falcon gptj roformer", lambda: text(hf.PhiConfig(num_hidden_layers=1, **DECODER))),
    "bert": ("bert mobilebert albert convbert", lambda: text(hf.BertConfig(num_hidden_layers=1, **SMALL))),
    "gpt2": ("gpt2 bloom", lambda: text(hf.GPT2Config(n_layer=1, use_cache=False, **SMALL))),
    "t5": ("t5 mpnet", lambda: text(hf.T5Config(num_layers=1, **SMALL), hf.T5EncoderModel, 512)),
    "vit": (
        "vit_small_patch16_224 beit",
        lambda: image(
            hf.ViTConfig(num_hidden_layers=1, hidden_size=384, intermediate_size=1536, num_attention_heads=6)
        ),
    ),
    "swin": ("beit focalnet", lambda: image(hf.SwinConfig(depths=[2], num_heads=[3]))),
    "convnext": (
        "convnext_atto",
        lambda: convnext(hf.models.convnext.modeling_convnext.ConvNextLayer, hf.ConvNextConfig()),
    ),
    "convnextv2": (
        "convnext_atto",
        lambda: convnext(hf.models.convnextv2.modeling_convnextv2.ConvNextV2Layer, hf.ConvNextV2Config()),
    ),
    "resnet": (
        "resnet18 regnet",
        lambda: stage(hf.models.resnet.modeling_resnet.ResNetBottleNeckLayer(256, 256), 256, 56),
    ),
    "unet": ("unet", lambda: stage(UNet(), 32, 64)),
}
MODELS = {
    "qwen3_6_layers": (
        "qwen3 olmo2 rotary gemma2",
        lambda: text(hf.Qwen3Config(num_hidden_layers=6, num_key_value_heads=4, **DECODER), hf.Qwen3ForCausalLM),
    ),
    "convnextv2_atto": (
        "convnext_atto",
        lambda: image(hf.ConvNextV2Config(depths=[2, 2, 6, 2], hidden_sizes=[40, 80, 160, 320])),
    ),
}
