"""The models and kernels that are checked and timed, each table from small to large.

Between them the models use both of PyTorch's exporters, and opsets from 11 to 23.
"""

import numpy as np
from model import (
    Exported,
    Model,
    Published,
    Tensor,
    given,
    integers,
    normal,
    padding_mask,
    uniform,
)

IMAGE = {"image": normal("batch", 3, 224, 224)}
BERT_TOKENS = {
    "input_ids": integers("batch", "sequence", below=30522),
    "attention_mask": padding_mask("batch", "sequence"),
    "token_type_ids": integers("batch", "sequence", below=2),
}
GPT2_TOKENS = {"input_ids": integers("batch", "sequence", below=50257)}
GPT2_CACHE = {
    f"past_{part}_{layer}": normal("batch", 12, "past", 64)
    for layer in range(6)
    for part in ["key", "value"]
}
T5_TOKENS = {
    "input_ids": integers("batch", "sequence", below=32000),
    "attention_mask": padding_mask("batch", "sequence"),
    "decoder_input_ids": integers("batch", "target", below=32000),
}
# "The quick brown fox." as the voice numbers its phonemes, with a blank after each. On random
# phonemes the model magnifies rounding until ONNX Runtime itself is 5e-5 from a run in float64.
SOUNDS = [
    1,
    41,
    59,
    3,
    23,
    35,
    120,
    74,
    23,
    3,
    15,
    88,
    120,
    14,
    100,
    26,
    3,
    19,
    120,
    51,
    122,
    23,
    31,
    10,
]
PHONEMES = [*(phoneme for sound in SOUNDS for phoneme in (sound, 0)), 2]
SPEECH = {
    "input": given(np.array([PHONEMES], np.int64)),
    "input_lengths": given(np.array([len(PHONEMES)], np.int64)),
    # The scales of the sound's noise, of the durations, and of the durations' noise.
    "scales": given(np.array([0, 1, 0], np.float32)),
}

MODELS = [
    Model(
        "mobilenet-v2",
        Exported("untrained_cnn", "dynamo", 18, ("mobilenet_v2",)),
        IMAGE,
        {"batch": 1},
    ),
    Model(
        "mnasnet",
        Exported("untrained_cnn", "torchscript", 13, ("mnasnet1_0",)),
        IMAGE,
        {"batch": 1},
    ),
    Model(
        "deit-tiny",
        Exported("untrained_vit", "torchscript", 17, ("deit_tiny_patch16_224",)),
        IMAGE,
        {"batch": 1},
    ),
    Model(
        "resnet-18",
        Exported("timm_classifier", "torchscript", 11, ("timm/resnet18.a1_in1k",)),
        IMAGE,
        {"batch": 2},
    ),
    Model(
        "minilm-published",
        Published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        BERT_TOKENS,
        {"batch": 2, "sequence": 19},
    ),
    Model(
        "minilm",
        Exported("text_encoder", "torchscript", 17, ("sentence-transformers/all-MiniLM-L6-v2",)),
        BERT_TOKENS,
        {"batch": 2, "sequence": 19},
    ),
    Model(
        "piper",
        Published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        SPEECH,
    ),
    Model(
        "resnet-50",
        Exported("timm_classifier", "dynamo", 20, ("timm/resnet50.a1_in1k",)),
        IMAGE,
        {"batch": 1},
    ),
    Model(
        "resnext-50",
        Exported("untrained_cnn", "torchscript", 16, ("resnext50_32x4d",)),
        IMAGE,
        {"batch": 1},
    ),
    Model(
        "whisper-tiny-encoder",
        Exported("speech_encoder", "torchscript", 14, ("openai/whisper-tiny",)),
        {"features": uniform("batch", 80, 3000, low=-1, high=1)},
        {"batch": 1},
    ),
    Model(
        "distilgpt2",
        Exported("language_model", "dynamo", 18, ("distilbert/distilgpt2",)),
        GPT2_TOKENS,
        {"batch": 1, "sequence": 13},
    ),
    Model(
        "distilgpt2-cached",
        Exported("cached_language_model", "dynamo", 21, ("distilbert/distilgpt2",)),
        GPT2_TOKENS | GPT2_CACHE,
        {"batch": 2, "sequence": 1, "past": 11},
    ),
    Model(
        "t5-small",
        Exported("translator", "torchscript", 15, ("google-t5/t5-small",)),
        T5_TOKENS,
        {"batch": 2, "sequence": 11, "target": 5},
    ),
    Model(
        "vit-base",
        Exported("image_classifier", "torchscript", 20, ("google/vit-base-patch16-224",)),
        IMAGE,
        {"batch": 1},
    ),
    Model(
        "bert-base",
        Exported("text_encoder", "dynamo", 23, ("google-bert/bert-base-uncased",)),
        BERT_TOKENS,
        {"batch": 2, "sequence": 19},
    ),
]


def kernel(function: str, weights: dict[str, Tensor] | None = None, **inputs: Tensor) -> Model:
    """Opset 20 is the first with `Gelu`, and what the exporter picks by itself."""
    source = Exported(function, "dynamo", 20)
    return Model(f"kernels/{function}", source, inputs, weights=weights or {})


def layer(name: str, outputs: int, *inputs: int) -> dict[str, Tensor]:
    """Weights that keep the activations at about unit size, and a bias."""
    weight = normal(outputs, *inputs, deviation=np.prod(inputs) ** -0.5)
    return {f"weight{name}": weight, f"bias{name}": normal(outputs, deviation=0.1)}


OPTIONS = 1 << 22
HEADS = normal(1, 12, 512, 64)

KERNELS = [
    kernel(
        "mlp", layer("1", 128, 64) | layer("2", 128, 128) | layer("3", 10, 128), x=normal(1, 64)
    ),
    kernel("batched_gemm", a=normal(2048, 16, 16), b=normal(2048, 16, 16)),
    kernel("convolution", layer("", 64, 64, 3, 3), x=normal(1, 64, 56, 56)),
    kernel(
        "add_norm_gelu",
        {"scale": uniform(768, low=0.5, high=1.5), "shift": normal(768, deviation=0.1)},
        x=normal(2048, 768),
        residual=normal(2048, 768),
    ),
    kernel("softmax", x=normal(4096, 1000)),
    kernel("nearest_centre", points=normal(16384, 32), centres=normal(64, 32)),
    kernel("attention", q=HEADS, k=HEADS, v=HEADS),
    kernel("harris", image=uniform(1536, 2560, low=0, high=1)),
    kernel(
        "black_scholes",
        spot=uniform(OPTIONS, low=5, high=30),
        strike=uniform(OPTIONS, low=1, high=100),
        years=uniform(OPTIONS, low=0.25, high=10),
    ),
    kernel("gemm", a=normal(1024, 1024), b=normal(1024, 1024)),
    kernel("n_body", positions=normal(2048, 3), masses=uniform(2048, low=0.5, high=1.5)),
    kernel(
        "rms_gate",
        {"scale": uniform(1237, low=0.5, high=1.5)},
        x=normal(1531, 1237),
        gate=normal(1531, 1237),
    ),
    kernel(
        "cross_attention",
        q=normal(1, 5, 301, 40),
        k=normal(1, 5, 613, 40),
        v=normal(1, 5, 613, 40),
        bias=normal(613),
    ),
    kernel(
        "adapter",
        {"down": normal(517, 11, deviation=0.04), "up": normal(11, 517)},
        x=normal(2003, 517),
    ),
    kernel("divergence", p=normal(1237, 2003), q=normal(1237, 2003)),
    kernel("diffusion", image=uniform(1013, 1789, low=0, high=1)),
    kernel(
        "kernel_regression", queries=normal(2003, 5), points=normal(1511, 5), values=normal(1511)
    ),
    kernel("correlation", a=normal(3001, 1013), b=normal(3001, 1013)),
    kernel(
        "projection",
        matrices=uniform(200003, 3, 3, low=0.5, high=1.5),
        points=uniform(200003, 3, low=0.5, high=1.5),
    ),
    kernel("pooled_convolution", layer("", 40, 12, 5, 5), x=normal(1, 12, 93, 93)),
    kernel("lstm_cell", layer("", 692, 211), x=normal(1021, 211), cell=normal(1021, 173)),
    kernel(
        "group_norm",
        {"scale": uniform(96, low=0.5, high=1.5), "shift": normal(96, deviation=0.1)},
        x=normal(3, 96, 57, 61),
    ),
    kernel("focal_loss", logits=normal(2003, 1009), targets=uniform(2003, 1009, low=0, high=1)),
    kernel("best_overlap", a=uniform(3001, 4, low=1, high=9), b=uniform(1009, 4, low=1, high=9)),
    kernel(
        "clipped_adam",
        values=normal(1000003),
        slope=normal(1000003),
        mean=normal(1000003),
        square=uniform(1000003, low=0.1, high=1),
    ),
    kernel("bilateral", image=uniform(721, 1281, low=0, high=1)),
    kernel(
        "gated_mlp",
        {name: normal(72, 200, deviation=0.1) for name in ("gate", "up")}
        | {"down": normal(200, 72, deviation=0.1)},
        x=normal(1531, 72),
    ),
    kernel("rotary", x=normal(13, 1021, 72), angles=uniform(1021, 36, low=0, high=50)),
    kernel("rotation", quaternions=normal(300007, 4), points=normal(300007, 3)),
    kernel(
        "excitation",
        {"weight": normal(72, 1, 3, 3), "squeeze": normal(72, 18), "excite": normal(18, 72)},
        x=normal(2, 72, 75, 75),
    ),
    kernel(
        "mixture",
        {"means": normal(17, 13), "scales": uniform(17, 13, low=0.5, high=1.5)},
        points=normal(20011, 13),
    ),
    kernel(
        "smoothed_entropy", logits=normal(1543, 1291), targets=uniform(1543, 1291, low=0, high=1e-3)
    ),
    kernel("style_transfer", content=normal(2, 70, 83, 101), style=normal(2, 70, 59, 67)),
    kernel("best_cosine", queries=normal(2011, 27), keys=normal(3019, 27)),
    kernel("lennard_jones", positions=uniform(2531, 3, low=0, high=12)),
    kernel(
        "haversine",
        start=uniform(700001, 2, low=-1.5, high=1.5),
        end=uniform(700001, 2, low=-1.5, high=1.5),
    ),
    kernel(
        "tone_map",
        {"colours": uniform(3, 3, low=0.1, high=0.6)},
        image=uniform(757, 1013, 3, low=0, high=4),
    ),
    kernel(
        "similarity",
        a=uniform(1, 3, 509, 761, low=0, high=1),
        b=uniform(1, 3, 509, 761, low=0, high=1),
    ),
    kernel(
        "wave_step",
        now=normal(101, 113, 127),
        before=normal(101, 113, 127),
        speed=uniform(101, 113, 127, low=0.1, high=0.5),
    ),
    kernel("linear_attention", None, **{name: normal(7, 3001, 24) for name in "qkv"}),
    kernel(
        "sine_network",
        {"first": normal(3, 44), "second": normal(44, 44, deviation=0.2), "last": normal(44, 1)},
        points=normal(50021, 3),
    ),
]

BY_NAME = {model.name: model for model in MODELS + KERNELS}
