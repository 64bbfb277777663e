"""Inference speed. `vit predict` reads files and prints answers; OpenVINO and ONNX Runtime get tensors in memory."""

import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness import BASE, SMALL, TINY, VIT, Bench, forward_gflop, require, row, table, verdict, vit_shape

MODELS = {
    "ViT-Ti": ("vit_tiny_patch16_224", TINY),
    "ViT-S": ("vit_small_patch16_224", SMALL),
    "ViT-B": ("vit_base_patch16_224", BASE),
    **{f"DINOv2-S-{size}": ("vit_small_patch14_dinov2", vit_shape(384, 6, size, 14)) for size in (112, 154, 224)},
}
TURNS = 5


def photos(bench: Bench, name: str, size: tuple[int, int], suffix: str, count: int) -> list[Path]:
    folder = bench.work / name
    if not folder.exists():
        folder.mkdir()
        for index, source in enumerate(sorted((bench.data / "imagenet-sample" / "images").iterdir())[:count]):
            image = Image.open(source).convert("RGB").resize(size)
            if suffix == "jpg":  # A sensor's grain, without which a large photo would be too easy to decode.
                grain = np.random.default_rng(index).integers(-6, 7, (size[1], size[0], 1), dtype=np.int16)
                image = Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))
            image.save(folder / f"{index:02}.{suffix}", quality=92)
    return sorted(folder.iterdir())


def pictures_for(bench: Bench, name: str) -> list[Path]:
    size = MODELS[name][1]["image_size"]
    return photos(bench, f"pictures-{size}", (size, size), "jpeg", 16)


def exported(bench: Bench, name: str) -> list[float]:
    """Makes the model's folder, and returns its fp32 probabilities on the first picture."""
    saved = bench.work / f"{name}.json"
    if not saved.exists():
        architecture, shape = MODELS[name]
        options = {"architecture": architecture, "size": shape["image_size"], "folder": name}
        result = bench.peer("peer_inference.py", "export", pictures=pictures_for(bench, name)[0].parent, **options)
        saved.write_text(json.dumps(result.result["probabilities"]))
    return json.loads(saved.read_text())


def check(answer: dict[str, Any], expected: list[float], tolerance: float) -> None:
    for choice in answer["top"]:
        ratio = choice["probability"] / expected[int(choice["label"])]
        require(abs(np.log(ratio)) < tolerance, f"vit's answer differs from timm's: {choice}")


def time_vit(bench: Bench, name: str, precision: str, batch: int) -> float:
    """Milliseconds per image, from writing a batch of paths to a running `vit predict -` to reading its answers."""
    paths = pictures_for(bench, name)[:batch]
    flags = [
        "--ckpt",
        name,
        "--json",
        "--quiet",
        "--device",
        "cpu",
        "--precision",
        precision,
        "--threads",
        str(bench.threads),
    ]
    times: list[float] = []
    with subprocess.Popen(
        [VIT, "predict", "-", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=bench.work
    ) as process:
        assert process.stdin and process.stdout
        while len(times) < 4 or sum(times[1:]) < bench.seconds / 8:
            start = time.perf_counter()
            print(*paths, sep="\n", file=process.stdin, flush=True)
            answers = [process.stdout.readline() for _ in paths]
            times.append(time.perf_counter() - start)
    check(json.loads(answers[0]), exported(bench, name), 0.3 if precision == "int8" else 0.1)
    return 1000 * statistics.median(times[1:]) / batch


def time_peer(bench: Bench, name: str, engine: str, precision: str, batch: int) -> float:
    def run(mode: str, model: str) -> float:
        pictures = pictures_for(bench, name)[0].parent
        options: dict[str, Any] = {"folder": name, "pictures": pictures, "precision": model, "batch": batch}
        result = bench.peer("peer_inference.py", "timed", engine=mode, seconds=bench.seconds / 8, **options).result
        agreement = np.corrcoef(np.log(result["probabilities"]), np.log(exported(bench, name)))[0, 1]
        require(agreement > 0.9, f"{mode} {precision} differs from timm: correlation {agreement}")
        return result["ms"]

    if engine != "openvino":
        return run(engine, precision)
    modes = [engine, "openvino-throughput"] if batch > 1 else [engine]
    return min(run(mode, f"{precision}-{route}") for mode in modes for route in ("onnx", "torch"))


def time_all(bench: Bench, name: str, batch: int) -> list[float]:
    peers = [("openvino", "default"), ("openvino", "int8"), ("onnxruntime", "int8")]
    theirs = [time_peer(bench, name, engine, precision, batch) for engine, precision in peers]
    return theirs + [time_vit(bench, name, precision, batch) for precision in ("auto", "int8")]


def speed(bench: Bench) -> None:
    peak = bench.peak_gflops()
    peers = ["OpenVINO", "OpenVINO int8", "ONNX Runtime int8"]
    table(
        "ms per image",
        "Batch",
        *peers,
        "vit",
        "Against OpenVINO",
        "Share of peak",
        "vit int8",
        "Against OpenVINO",
        "Against its int8",
    )
    for name, (_, shape) in MODELS.items():
        for batch in (1, 16) if bench.wants(name) else ():
            exported(bench, name)
            # Each side's best of several turns, since a busy neighbour can slow any one of them by a third.
            default, int8, onnx, ours, ours_int8 = np.min([time_all(bench, name, batch) for _ in range(TURNS)], axis=0)
            share = 1000 * forward_gflop(shape) / ours / (peak["bf16"] or peak["fp32"])
            times = [f"{ms:.2f}" for ms in (default, int8, onnx, ours)]
            at_int8 = [f"{ours_int8:.2f}", verdict(default / ours_int8, 2), verdict(int8 / ours_int8, 1.3)]
            row(name, batch, *times, verdict(default / ours, 1.4 if batch == 1 else 1.15), f"{share:.0%}", *at_int8)


def whole_commands(bench: Bench) -> None:
    exported(bench, "ViT-S")
    table("ViT-S, process start to last answer", "timm script", "vit", "Ratio", "Peak MB, vit / timm")
    one = photos(bench, "one", (640, 480), "jpg", 1)
    large = photos(bench, "large", (4000, 3000), "jpg", 20) * 10
    for title, paths, draft, repeats, target in [
        ("one 640×480 JPEG", one, False, 3, 6),
        ("200 JPEGs of 12 megapixels", large, False, 1, 3),
        ("the same, with Pillow's reduced-scale decoding", large, True, 1, 1),
    ]:
        theirs = [
            bench.peer("peer_inference.py", "timm_script", folder="ViT-S", paths=paths, draft=draft)
            for _ in range(repeats)
        ]
        ours = [bench.vit("predict", *paths, "--ckpt", "ViT-S") for _ in range(repeats)]
        check(ours[0].lines[0], theirs[0].result["probabilities"], 0.15)
        slow, fast = (statistics.median(run.seconds for run in runs) for runs in (theirs, ours))
        row(
            title,
            f"{slow:.2f} s",
            f"{fast:.2f} s",
            verdict(slow / fast, target),
            f"{ours[0].peak_mb:.0f} / {theirs[0].peak_mb:.0f}",
        )
