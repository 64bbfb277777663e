"""PyTorch's side of the training benchmarks. Its clock starts with the images decoded and in memory."""

import contextlib
import functools
import importlib.util
import io
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from harness import serve
from reference_models import EncoderViT, PaddleViT, with_last_block_saving


def read_list(path: Path, classes: list[str], prepare: Callable[[Image.Image], Tensor]) -> tuple[Tensor, Tensor]:
    """The images and labels of a run's train.txt or eval.txt."""
    names, labels = zip(*(line.split("\t") for line in path.read_text().splitlines()), strict=True)
    open_archive = functools.cache(zipfile.ZipFile)

    def load(name: str) -> Tensor:
        archive, inside, entry = name.partition(".zip/")
        source = io.BytesIO(open_archive(archive + ".zip").read(entry)) if inside else name
        return prepare(Image.open(source).convert("RGB"))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return torch.stack(list(pool.map(load, names))), torch.tensor([classes.index(label) for label in labels])


class Learner:
    """`mode` is fp32, bf16, or either with "+compile"."""

    def __init__(self, model: Any, mode: str, lr: float, weight_decay: float = 0) -> None:
        self.model = torch.compile(model) if "compile" in mode else model
        self.optimizer = torch.optim.AdamW(model.parameters(), lr, weight_decay=weight_decay, fused=True)
        self.bf16 = "bf16" in mode

    def logits(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16) if self.bf16 else contextlib.nullcontext():
            output = self.model(images)
        return getattr(output, "logits", output).float()

    def step(self, images: Tensor, labels: Tensor) -> Tensor:
        loss = F.cross_entropy(self.logits(images), labels)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    def run(self, train: tuple[Tensor, Tensor], held: tuple[Tensor, Tensor], epochs: int) -> dict[str, float]:
        start = time.perf_counter()
        for _ in range(epochs):
            for batch in torch.randperm(len(train[1])).split(32):
                self.step(train[0][batch], train[1][batch])
        self.model.eval()
        with torch.no_grad():
            guesses = torch.cat([self.logits(images).argmax(1) for images in held[0].split(32)])
        return {"seconds": time.perf_counter() - start, "accuracy": (guesses == held[1]).float().mean().item()}


def tutorial(run: str, classes: list[str], saving: bool) -> dict[str, float]:
    def prepare(image: Image.Image) -> Tensor:
        return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255

    torch.manual_seed(1024)
    train, held = (read_list(Path(run) / name, classes, prepare) for name in ("train.txt", "eval.txt"))
    return Learner(PaddleViT(saving=saving), "bf16", 1e-5).run(train, held, epochs=40)


def build(shape: dict[str, Any], classes: int) -> nn.Module:
    if shape.get("init") == "pytorch":
        return EncoderViT(classes)
    if importlib.util.find_spec("timm") is None:  # As on an offline machine. The plain shapes need none.
        keys = ("image_size", "patch_size", "embed_dim", "num_heads", "depth")
        return PaddleViT(*(shape[key] for key in keys))
    import timm

    return timm.models.VisionTransformer(
        img_size=shape["image_size"],
        patch_size=shape["patch_size"],
        embed_dim=shape["embed_dim"],
        depth=shape["depth"],
        num_heads=shape["num_heads"],
        pos_drop_rate=shape.get("dropout", 0),
        proj_drop_rate=shape.get("dropout", 0),
        attn_drop_rate=shape.get("attention_dropout", 0),
        num_classes=classes,
    )


def steps(
    shape: dict[str, Any], classes: int, batch: int, mode: str, seconds: float, device: str = "cpu"
) -> dict[str, float]:
    """The rate of the median step, after a few that warm up and compile. `mode` may have "+saving" too."""
    model = build(shape, classes)
    learner = Learner((with_last_block_saving(model) if "saving" in mode else model).to(device), mode, 1e-4)
    images = torch.randn(batch, 3, shape["image_size"], shape["image_size"], device=device)
    labels = torch.randint(classes, (batch,), device=device)
    for _ in range(3):
        learner.step(images, labels).item()
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        start = time.perf_counter()
        learner.step(images, labels).item()
        times.append(time.perf_counter() - start)
    return {"images_per_second": batch / float(np.median(times))}


def from_files(folder: str, shape: dict[str, Any], batch: int, steps: int, mode: str, device: str) -> dict[str, float]:
    """A training loop as timm's is: worker processes decode, and the device normalises."""
    paths = sorted(Path(folder).glob("*/*"))
    classes = sorted({path.parent.name for path in paths})

    class Photos(torch.utils.data.Dataset):
        def __getitem__(self, index: int) -> tuple[Tensor, int]:
            image = (
                Image.open(paths[index]).convert("RGB").resize((shape["image_size"],) * 2, Image.Resampling.BILINEAR)
            )
            return torch.from_numpy(np.array(image)), classes.index(paths[index].parent.name)

    order = torch.randint(len(paths), (steps, batch)).tolist()
    workers = torch.get_num_threads()
    loader = torch.utils.data.DataLoader(Photos(), batch_sampler=order, num_workers=workers, pin_memory=device != "cpu")
    learner = Learner(build(shape, len(classes)).to(device), mode, 1e-4)
    for images, labels in loader:
        pixels = images.to(device, non_blocking=True).permute(0, 3, 1, 2)
        loss = learner.step(pixels / 127.5 - 1, labels.to(device, non_blocking=True))
    return {"loss": loss.item()}


def check_checkpoint(run: str, classes: list[str], shape: dict[str, Any]) -> dict[str, list[float]]:
    """Opens final.pt as any user would, and gives timm's confidence on each evaluation image."""
    model = build(shape, len(classes)).eval()
    model.load_state_dict(torch.load(Path(run) / "final.pt", weights_only=True)["state_dict"])

    def prepare(image: Image.Image) -> Tensor:
        resized = image.resize((shape["image_size"],) * 2, Image.Resampling.BILINEAR)
        return torch.from_numpy(np.array(resized)).permute(2, 0, 1) / 127.5 - 1

    with torch.no_grad():
        return {"confidence": model(read_list(Path(run) / "eval.txt", classes, prepare)[0]).softmax(1).amax(1).tolist()}


if __name__ == "__main__":
    serve({job.__name__: job for job in (tutorial, steps, from_files, check_checkpoint)})
