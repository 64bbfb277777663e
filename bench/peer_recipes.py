"""What a skilled user would run instead of the default recipe, from the files to a score. `run` is a folder of vit's,
whose lists say which images to train on and to score."""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from harness import BACKBONE, require, serve
from peer_training import Learner, read_list

SIDE = 224
RESNET = "hf-hub:timm/resnet18.a1_in1k"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def squashed(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC)))


def standardized(pixels: Tensor) -> Tensor:
    mean, deviation = (torch.tensor(values, device=pixels.device) for values in (MEAN, DEVIATION))
    return ((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2)


def both_parts(run: str, classes: list[str]) -> list[tuple[Tensor, Tensor]]:
    return [read_list(Path(run) / name, classes, squashed) for name in ("train.txt", "eval.txt")]


def has_bf16(device: str) -> bool:
    return device != "cpu" or torch.cpu._is_avx512_bf16_supported()


def class_tokens(device: str) -> Callable[[Tensor], Any]:
    import transformers

    kind = torch.bfloat16 if has_bf16(device) else torch.float32
    model = transformers.AutoModel.from_pretrained(BACKBONE, dtype=kind).to(device)

    @torch.inference_mode()
    def features(images: Tensor) -> Any:
        batches = images.split(8 if device == "cpu" else 256)
        return torch.cat([model(standardized(b.to(device)).to(kind)).pooler_output for b in batches]).float().cpu()

    return features


def logistic_regression() -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), LogisticRegression(C=0.03, max_iter=1000))


def probe(run: str, classes: list[str], device: str) -> dict[str, float]:
    """Logistic regression on standardised class tokens."""
    features = class_tokens(device)
    train, held = both_parts(run, classes)
    return {"accuracy": logistic_regression().fit(features(train[0]), train[1]).score(features(held[0]), held[1])}


def probe_tags_and_numbers(folder: str, device: str) -> dict[str, float]:
    """The same for each of the leaves' tags, and ridge regression for their severity. The lists have the same rows."""
    from sklearn.linear_model import RidgeCV
    from sklearn.metrics import average_precision_score, mean_absolute_error
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def columns(task: str) -> list[Any]:
        return [
            np.loadtxt(f"{folder}/{task}-{part}.csv", str, delimiter=",", skiprows=1).T for part in ("train", "test")
        ]

    tags, numbers, features = columns("diseases"), columns("severity"), class_tokens(device)
    require(all((one[0] == other[0]).all() for one, other in zip(tags, numbers, strict=True)), "the lists differ")
    train, held = (
        features(torch.stack([squashed(Image.open(Path(folder, path))) for path in part[0]])) for part in tags
    )
    precisions = [
        average_precision_score(truth == "1", logistic_regression().fit(train, given).decision_function(held))
        for given, truth in zip(tags[0][1:], tags[1][1:], strict=True)
    ]
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 5, 11))).fit(train, numbers[0][1].astype(float))
    error = mean_absolute_error(numbers[1][1].astype(float), ridge.predict(held))
    return {"mean_average_precision": float(np.mean(precisions)), "mae": error}


def flipped_and_shifted(images: Tensor) -> Tensor:
    flips = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
    down, right = torch.randint(33, (2,)).tolist()
    padded = F.pad(torch.where(flips, images.flip(3), images), (16,) * 4)
    return padded[:, :, down : down + SIDE, right : right + SIDE].contiguous(memory_format=torch.channels_last)


def network(name: str, classes: int) -> Any:
    if name == "resnet":
        import timm

        return timm.create_model(RESNET, pretrained=True, num_classes=classes).to(memory_format=torch.channels_last)
    import transformers

    return transformers.AutoModelForImageClassification.from_pretrained(BACKBONE, num_labels=classes)


def fine_tune(run: str, classes: list[str], device: str, name: str, seed: int) -> dict[str, float]:
    """Eight epochs of everything, of "resnet" or the "backbone"."""
    torch.manual_seed(seed)
    (images, labels), held = ([part.to(device) for part in pair] for pair in both_parts(run, classes))
    model = network(name, len(classes)).to(device).train()
    rate = 1e-3 if name == "resnet" else 3e-5
    learner = Learner(model, "bf16" if has_bf16(device) else "fp32", rate, 0.01)
    epochs = 8
    steps = epochs * math.ceil(len(labels) / 32)
    schedule = torch.optim.lr_scheduler.OneCycleLR(learner.optimizer, rate, steps, cycle_momentum=False)
    for _ in range(epochs):
        for batch in torch.randperm(len(labels), device=device).split(32):
            learner.step(flipped_and_shifted(standardized(images[batch])), labels[batch])
            schedule.step()
    model.eval()
    with torch.inference_mode():
        guesses = torch.cat([learner.logits(standardized(batch)).argmax(1) for batch in held[0].split(32)])
    return {"accuracy": (guesses == held[1]).float().mean().item()}


def in_openvino(name: str, paths: list[str]) -> dict[str, float]:
    """Milliseconds for each file, with the model compiled already: a stream for each core, fed by decoding threads."""
    import openvino

    threads = int(os.environ["OMP_NUM_THREADS"])
    saved = Path(f"{name}.xml")
    if not saved.exists():
        example = (torch.zeros(1, 3, SIDE, SIDE),)
        torch.onnx.export(network(name, 10).eval(), example, f"{name}.onnx", verbose=False)
        converted = openvino.Core().read_model(f"{name}.onnx")
        steps = openvino.preprocess.PrePostProcessor(converted)
        steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        steps.input().preprocess().convert_element_type().scale(255.0).mean(list(MEAN)).scale(list(DEVIATION))
        openvino.save_model(steps.build(), saved, compress_to_fp16=False)
    options = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_NUM_THREADS": threads}
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(saved, "CPU", options))

    def decoded(path: str) -> Any:
        image = Image.open(path)
        image.draft("RGB", (SIDE, SIDE))
        return squashed(image.convert("RGB")).numpy()[None]

    def seconds_for(some: list[str]) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            for pixels in pool.map(decoded, some):
                queue.start_async(pixels)
        queue.wait_all()
        return time.perf_counter() - start

    seconds_for(paths[: 4 * threads])
    return {"ms": 1000 * seconds_for(paths) / len(paths)}


if __name__ == "__main__":
    serve({job.__name__: job for job in (probe, probe_tags_and_numbers, fine_tune, in_openvino)})
