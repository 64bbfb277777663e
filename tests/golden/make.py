"""Writes the golden files beside this script, from PyTorch, timm, torchvision, transformers and Pillow.

scripts/setup peers && PYTHONPATH=bench .env/peers/bin/python tests/golden/make.py
"""

import argparse
import collections
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers
from PIL import Image
from torch import Tensor, nn

from reference_models import EncoderViT, PaddleViT

HERE = Path(__file__).parent
STEPS = 10


def scramble(model: nn.Module) -> nn.Module:
    """Moves every parameter off its initial value, so that a mixed-up bias, norm or block shows."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.15)
    return model


def write_training(name: str, model: nn.Module, channels: int, settings: dict[str, Any]) -> None:
    """Logits and gradients on the first batch, and the losses of ten steps over two alternating batches."""
    train = settings["train"]
    side = settings["model"]["image_size"]
    images = torch.randint(0, 256, (2, 4, side, side, channels), dtype=torch.uint8)
    labels = torch.randint(0, 3, (2, 4))
    inputs = (images.permute(0, 1, 4, 2, 3) / 255 - settings["preprocess"]["mean"]) / settings["preprocess"]["std"]
    golden = {"settings": settings, "images": images, "labels": labels}
    golden["weights"] = {key: value.clone() for key, value in scramble(model).state_dict().items()}

    decayed = [p for p in model.parameters() if p.dim() in (2, 4)]
    others = [p for p in model.parameters() if p.dim() not in (2, 4)]
    groups = [{"params": decayed, "weight_decay": train["weight_decay"]}, {"params": others, "weight_decay": 0.0}]
    kinds: dict[str, Callable[..., torch.optim.Optimizer]] = {
        "adam": torch.optim.Adam,
        "adamw": torch.optim.AdamW,
        "sgd": partial(torch.optim.SGD, momentum=0.9, nesterov=True),
    }
    optimizer = kinds[train["optimizer"]](groups, lr=train["lr"])
    losses = []
    for step in range(STEPS):
        logits = model(inputs[step % 2])
        loss = F.cross_entropy(logits, labels[step % 2], label_smoothing=train.get("label_smoothing", 0.0))
        loss.backward()
        if step == 0:
            golden["logits"] = logits.detach()
            golden["gradients"] = {key: p.grad.clone() for key, p in model.named_parameters() if p.grad is not None}
        if "clip_norm" in train:
            nn.utils.clip_grad_norm_(model.parameters(), train["clip_norm"])
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    torch.save({**golden, "losses": losses}, HERE / "training" / f"{name}.pt")


def write_tutorials() -> None:
    shape = {"image_size": 12, "patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2, "layer_norm_eps": 1e-5}
    write_training(
        "paddle",
        PaddleViT(size=12, patch=4, width=16, heads=2, depth=2),
        3,
        {
            "model": {**shape, "qkv_bias": False},
            "preprocess": {"mean": 0.0, "std": 1.0},
            "train": {"optimizer": "adam", "lr": 1e-3, "weight_decay": 0.0},
        },
    )
    for activation, channels, train in [
        ("gelu", 3, {"optimizer": "adamw", "lr": 3e-3, "weight_decay": 0.5, "clip_norm": 0.5, "label_smoothing": 0.1}),
        ("relu", 1, {"optimizer": "sgd", "lr": 1e-2, "weight_decay": 0.1}),
    ]:
        write_training(
            f"encoder_{activation}",
            EncoderViT(
                3, channels, size=12, patch=4, width=16, hidden=24, heads=2, depth=2, dropout=0, activation=activation
            ),
            channels,
            {
                "model": {**shape, "mlp_dim": 24, "activation": activation, "in_channels": channels},
                "preprocess": {"mean": 0.5, "std": 0.25},
                "train": train,
            },
        )


def write_photo() -> Image.Image:
    """A picture whose resized margins are odd, so that the libraries' different crop roundings show."""
    noise = np.random.default_rng(0).integers(0, 256, (12, 17, 3), dtype=np.uint8)
    photo = Image.fromarray(noise).resize((67, 45), Image.Resampling.BICUBIC)
    photo.save(HERE / "families" / "photo.png")
    return photo


def transformers_outputs(photo: Image.Image) -> dict[str, Tensor]:
    t = transformers
    shape = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "patch_size": 4, "num_labels": 3}
    vit = {**shape, "intermediate_size": 20, "image_size": 16}
    dino = {**shape, "mlp_ratio": 2, "image_size": 28}
    square = {"height": 16, "width": 16}
    squashed = t.ViTImageProcessor(size=square)
    larger = t.ViTImageProcessor(size={"height": 24, "width": 24})
    deit = t.DeiTImageProcessor(size={"height": 19, "width": 19}, crop_size=square)
    cropped = t.BitImageProcessor(size={"shortest_edge": 21}, crop_size=square)
    cases = {
        "hf_vit": (t.ViTForImageClassification(t.ViTConfig(**vit)), squashed),
        "hf_vit_larger": (t.ViTForImageClassification(t.ViTConfig(**vit)), larger),
        "hf_deit": (t.DeiTForImageClassificationWithTeacher(t.DeiTConfig(**vit)), deit),
        "hf_dinov2": (t.Dinov2ForImageClassification(t.Dinov2Config(**dino)), cropped),
        "hf_dinov2_registers": (t.Dinov2WithRegistersModel(t.Dinov2WithRegistersConfig(**dino)), cropped),
    }
    outputs = {}
    for name, (model, processor) in cases.items():
        scramble(model).eval()
        model.save_pretrained(HERE / "families" / name)
        processor.save_pretrained(HERE / "families" / name)
        options = {"interpolate_pos_encoding": True} if processor is larger else {}
        result = model(**processor(photo, return_tensors="pt"), **options)
        outputs[name] = result.logits if "logits" in result else result.pooler_output
    return outputs


def timm_outputs(photo: Image.Image) -> dict[str, Tensor]:
    shape = {"img_size": 16, "patch_size": 4, "embed_dim": 12, "depth": 2, "num_heads": 3, "mlp_ratio": 2}
    cases: dict[str, tuple[str, dict[str, Any]]] = {
        "timm_vit": ("vit_tiny_patch16_224", {}),
        "timm_mean": ("vit_tiny_patch16_224", {"global_pool": "avg", "class_token": False}),
        "timm_distilled": ("deit_tiny_distilled_patch16_224", {}),
        "timm_deit3": ("deit3_small_patch16_224", {}),
        "timm_registers": ("vit_small_patch14_reg4_dinov2", {}),
    }
    outputs = {}
    for name, (architecture, extra) in cases.items():
        overlay = {"input_size": (3, 16, 16), "crop_pct": 0.75}
        arguments = {**shape, **extra}
        model = timm.create_model(architecture, num_classes=3, pretrained_cfg_overlay=overlay, **arguments)
        scramble(model).eval()
        timm.models._hub.save_for_hf(
            model, HERE / "families" / name, model_args=arguments, safe_serialization=name != "timm_vit"
        )
        transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
        outputs[name] = model(transform(photo)[None])
    return outputs


def bare_file_outputs(photo: Image.Image) -> dict[str, Tensor]:
    vision = torchvision.models.VisionTransformer(16, 4, 2, 3, 12, 20, num_classes=3)
    preset = torchvision.models.ViT_B_16_Weights.IMAGENET1K_V1.transforms(crop_size=16, resize_size=18)
    encoder = EncoderViT(3, size=16, patch=4, width=12, hidden=20, heads=3, depth=2, activation="relu")
    squashed = torchvision.transforms.functional.to_tensor(photo.resize((16, 16), Image.Resampling.BILINEAR))
    outputs = {}
    for name, model, pixels in [
        ("torchvision.pth", vision, preset(photo)),
        ("tutorial.pth", encoder, squashed * 2 - 1),
    ]:
        torch.save(scramble(model).eval().state_dict(), HERE / "families" / name)
        outputs[name] = model(pixels[None])
    return outputs


def write_script_checkpoint() -> None:
    """Weights among the other things that training scripts save."""
    weights = torch.load(HERE / "families" / "timm_vit" / "pytorch_model.bin")
    arguments = argparse.Namespace(lr=0.1, data=PurePosixPath("photos"), tags={"a"}, device=torch.device("cpu"))
    others = {"args": arguments, "best": np.float64(0.9), "losses": np.zeros(3), "steps": collections.Counter([3])}
    torch.save({"state_dict": weights, **others}, HERE / "families" / "script_checkpoint.pth")


def main() -> None:
    torch.manual_seed(0)
    for folder in ("training", "families"):
        shutil.rmtree(HERE / folder, ignore_errors=True)
        (HERE / folder).mkdir()
    write_tutorials()
    photo = write_photo()
    with torch.no_grad():
        outputs = transformers_outputs(photo) | timm_outputs(photo) | bare_file_outputs(photo)
    torch.save({name: output.clone() for name, output in outputs.items()}, HERE / "families" / "outputs.pt")
    torch.save(nn.Linear(2, 2), HERE / "families" / "whole_module.pt")
    write_script_checkpoint()


if __name__ == "__main__":
    main()
