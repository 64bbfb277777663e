"""Accuracy and time of whole runs, and agreement with other libraries and between precisions."""

import csv
from pathlib import Path
from statistics import mean

import numpy as np

import fashion_mnist
from harness import BACKBONE, Bench, Measured, require, row, table, verdict

# No recipe was tuned on these.
SPLIT_SEEDS = (1, 2, 3, 4, 5)
CLASSIFIER = "google/vit-base-patch16-224"


def five_splits(bench: Bench, name: str, *flags: object) -> list[Measured]:
    return [
        bench.vit("train", bench.vehicles, *flags, "--set", f"data.split_seed={seed}", "--out", f"{name}-{seed}")
        for seed in SPLIT_SEEDS
    ]


def report(title: str, runs: list[Measured], *more: object) -> float:
    scores = [run.result["accuracy"] for run in runs]
    spread = f" ({min(scores):.1%} to {max(scores):.1%})" if len(runs) > 1 else ""
    seconds = mean(run.seconds for run in runs)
    row(title, f"{mean(scores):.1%}{spread}", f"{seconds:.1f} s", *more)
    return seconds


def tutorial(bench: Bench) -> None:
    """The tutorial and the scratch recipe, against the tutorial in bf16 PyTorch."""
    table("Vehicles", "Accuracy", "Time", "Speed")
    runs = five_splits(bench, "tutorial", "--config", "car_moto_truck.yaml")
    reporting = mean(run.result["report_seconds"] / run.seconds for run in runs)
    ours = report("car_moto_truck.yaml, five splits", runs, f"{reporting:.1%} went to the report (target under 3%)")
    seconds = {}
    for saving, title, target in [(False, "PyTorch", 35), (True, "PyTorch with the last-block saving", 3)]:
        peer = bench.peer(
            "peer_training.py", "tutorial", run="tutorial-1", classes=runs[0].result["classes"], saving=saving
        ).result
        require(abs(peer["accuracy"] - runs[0].result["accuracy"]) < 0.08, f"{title} scored {peer['accuracy']}")
        seconds[saving] = peer["seconds"]
        row(
            f"{title}, first split",
            f"{peer['accuracy']:.1%}",
            f"{peer['seconds']:.1f} s",
            verdict(peer["seconds"] / ours, target),
        )
    if not bench.wants("scratch"):
        return
    runs = five_splits(bench, "scratch", "--config", "scratch.yaml")
    report("scratch.yaml, five splits", runs, verdict(seconds[False] / mean(run.seconds for run in runs), 5))


def fashion(bench: Bench) -> None:
    test = fashion_mnist.export("t10k", range(10_000), bench.work / "fashion-test")
    images = fashion_mnist.export("train", range(60_000), bench.work / "fashion-60000")
    table("Fashion-MNIST, on its test set", "Accuracy", "Time, with scoring")
    run = bench.vit("train", images, "--eval-data", test, "--config", "scratch.yaml", "--time-limit", "10m")
    report("60,000 images, scratch.yaml, --time-limit 10m", [run])


def sample_photos(bench: Bench) -> list[Path]:
    return sorted((bench.data / "imagenet-sample" / "images").iterdir())


def agreement(bench: Bench) -> None:
    paths = sample_photos(bench)
    table("Against transformers, fp32, 100 photos from their files", "Worst case")
    labels = bench.peer(
        "peer_inference.py", "transformers_outputs", name=CLASSIFIER, paths=paths, out="theirs.npy"
    ).result["labels"]
    theirs = np.load(bench.work / "theirs.npy")
    ours = bench.vit("predict", *paths, "--ckpt", CLASSIFIER, "--precision", "fp32", "--top-k", 1000).lines
    same = sum(answer["label"] == labels[expected.argmax()] for answer, expected in zip(ours, theirs, strict=True))
    # Two of the names occur twice, so probabilities are matched by name and then by size.
    gap = max(
        abs(a[1] - b[1])
        for answer, expected in zip(ours, theirs, strict=True)
        for a, b in zip(
            sorted((c["label"], c["probability"]) for c in answer["top"]),
            sorted(zip(labels, expected, strict=True)),
            strict=True,
        )
    )
    row(CLASSIFIER, f"probabilities within {gap:.4f} (target 0.01); same top class on {same}")
    bench.peer("peer_inference.py", "transformers_outputs", name=BACKBONE, paths=paths, out="theirs.npy")
    bench.vit("embed", *paths, "--ckpt", BACKBONE, "--precision", "fp32", "--out", "ours.npy")
    one, other = (np.load(bench.work / name) for name in ("ours.npy", "theirs.npy"))
    cosine = (one * other).sum(1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)
    row(BACKBONE, f"cosine similarity {cosine.min():.5f} (target 0.999)")


def precision(bench: Bench) -> None:
    """bf16 and int8 against fp32, with both real hub models, and training in bf16 against fp32."""
    table("Against fp32", "Photos", "Precision", "Same class", "Accuracy, and fp32's", "Time, and fp32's")
    bench.vit("train", bench.data / "grocery", "--epochs", 0, "--set", "model.image_size=224", "--out", "head")
    groceries = sorted((bench.data / "grocery" / "val").glob("*/*"))
    with (bench.data / "imagenet-sample" / "labels.csv").open() as file:
        index_of = {Path(entry[0]).name: entry[1] for entry in csv.reader(file)}
    names = bench.vit("info", "--ckpt", CLASSIFIER).result["classes"]
    for title, model, paths, truth in [
        (f"{BACKBONE} with a grocery head", "head", groceries, [path.parent.name for path in groceries]),
        (
            CLASSIFIER,
            CLASSIFIER,
            sample_photos(bench),
            [names[int(index_of[path.name])] for path in sample_photos(bench)],
        ),
    ]:
        runs = {
            kind: bench.vit("predict", *paths, "--ckpt", model, "--precision", kind)
            for kind in ("fp32", "bf16", "int8")
        }
        guesses = {kind: np.array([answer["label"] for answer in run.lines]) for kind, run in runs.items()}
        for kind in ("bf16", "int8"):
            scores = " and ".join(f"{(guesses[k] == truth).mean():.1%}" for k in (kind, "fp32"))
            times = " and ".join(f"{runs[k].seconds:.1f} s" for k in (kind, "fp32"))
            row(title, len(paths), kind, f"{(guesses[kind] == guesses['fp32']).mean():.1%}", scores, times)
    if not bench.wants("training"):
        return
    table("Training car_moto_truck.yaml, five splits", "Accuracy", "Time")
    for kind in ("fp32", "bf16"):
        report(kind, five_splits(bench, kind, "--config", "car_moto_truck.yaml", "--precision", kind))
