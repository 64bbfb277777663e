"""Whether other libraries, following only what an export says, answer as `vit predict` does."""

import statistics
from pathlib import Path

from PIL import Image

from accuracy import CLASSIFIER, sample_photos
from harness import BENCH, VIT, Bench, require, row, table

READERS = {"onnx": "model.onnx", "safetensors": "timm", "hf": "hf"}


def probabilities(bench: Bench, model: object, paths: list[Path]) -> list[dict[str, float]]:
    """Or the number, under its name."""
    flags = ["--ckpt", model, "--precision", "fp32"]
    if (described := bench.vit("info", *flags).result)["task"] == "regression":
        return [{described["classes"][0]: answer["value"]} for answer in bench.vit("predict", *paths, *flags).lines]
    answers = bench.vit("predict", *paths, *flags, "--top-k", 1000).lines
    return [{choice["label"]: choice["probability"] for choice in answer["top"]} for answer in answers]


def largest_gap(ours: list[dict[str, float]], theirs: list[dict[str, float]]) -> float:
    return max(abs(one[label] - other[label]) for one, other in zip(ours, theirs, strict=True) for label in one)


def compare(bench: Bench, title: str, model: object, paths: list[Path]) -> None:
    ours = probabilities(bench, model, paths)
    cells = []
    for kind, out in READERS.items():
        try:
            bench.vit("export", "--ckpt", model, "--format", kind, "--out", out)
        except RuntimeError as refusal:
            require("cannot express" in str(refusal), str(refusal))
            cells.append("refused")
            continue
        theirs = bench.peer("peer_deployment.py", f"with_{kind}", export=out, paths=paths).result["probabilities"]
        cells.append(f"{largest_gap(ours, theirs):.4f}")
        if kind != "onnx":
            require(largest_gap(ours[:8], probabilities(bench, out, paths[:8])) < 1e-4, f"{kind} loads back changed")
    row(title, *cells)


def exports(bench: Bench) -> None:
    photos = [path for path in sample_photos(bench) if len(set(Image.open(path).size)) == 2]
    groceries = sorted((bench.data / "grocery" / "train").glob("*/*"))
    photos += [path for path in groceries if len(set(Image.open(path).size)) == 2][: 100 - len(photos)]
    table(f"Largest gap in probability on {len(photos)} non-square photos", "ONNX Runtime", "timm", "transformers")
    fine_tune = ("--config", "fine-tune.yaml", "--pretrained", CLASSIFIER, "--max-steps", 12)
    (bench.work / "fine-tune.yaml").write_text("data: {eval_fraction: 0}\ntrain: {batch_size: 8, lr: 2e-4}")
    for title, run, arguments in [
        ("scratch.yaml", "scratch-1", (bench.vehicles, "--config", "scratch.yaml")),
        ("car_moto_truck.yaml", "tutorial-1", (bench.vehicles, "--config", "car_moto_truck.yaml")),
        (f"{CLASSIFIER}, fine-tuned", "tuned", (bench.vehicles, *fine_tune)),
        ("default.yaml on grocery", "grocery-1", (bench.data / "grocery",)),
    ]:
        if not bench.wants(title):
            continue
        if not (bench.work / run).exists():  # Other sections make some of them.
            bench.vit("train", *arguments, "--out", run)
        compare(bench, title, run, photos)


def task_exports(bench: Bench) -> None:
    leaves = bench.data / "leaves"
    photos = sorted((leaves / "leaf").glob("*"))[:20]
    table(f"Largest gap on {len(photos)} leaves, with rectangular inputs", "ONNX Runtime", "timm", "transformers")
    (bench.work / "small.yaml").write_text("model: {image_size: [32, 96], embed_dim: 64, depth: 2, num_heads: 2}")
    for run, data in {
        "tags-0": ["diseases-train.csv"],
        "numbers-0": ["severity-train.csv", "--task=regression"],
    }.items():
        for title, out, flags in [("DINOv2", run, []), ("ViT", f"small-{run}", ["--config", "small.yaml"])]:
            if not (bench.work / out).exists():  # Section `tasks` makes some of them.
                bench.vit("train", leaves / data[0], *data[1:], *flags, "--out", out)
            compare(bench, f"{data[0]}, {title}", out, photos)


def families(bench: Bench) -> None:
    golden = BENCH.parent / "tests" / "golden" / "families"
    table("Largest gap on one picture, random weights", "ONNX Runtime", "timm", "transformers")
    for folder in sorted(path for path in golden.iterdir() if path.is_dir() and bench.wants(path.name)):
        if bench.vit("info", "--ckpt", folder).result["classes"]:
            compare(bench, folder.name, folder, [golden / "photo.png"])


def library(bench: Bench) -> None:
    table(f"{CLASSIFIER}, process start to last answer", "examples/classify", "vit predict")
    for paths in (sample_photos(bench)[:1], sample_photos(bench)):
        commands = [[VIT.parent / "classify", CLASSIFIER, *paths], [VIT, "predict", *paths, "--ckpt", CLASSIFIER]]
        times = [[bench.measure(command).seconds for command in commands] for _ in range(3)]
        row(f"{len(paths)} photos", *(f"{statistics.median(column):.2f} s" for column in zip(*times, strict=True)))
