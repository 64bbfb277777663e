"""The default recipe against a linear probe and ResNet-18, and under limits of time, latency and data."""

import json
from collections import defaultdict
from statistics import geometric_mean, mean
from typing import Any

import fashion_mnist
import photo_sets
from harness import BACKBONE, Bench, Measured, require, row, table, verdict

PHOTOS_TO_PREDICT = 200


def peer(bench: Bench, job: str, run: str, ours: Measured, **options: Any) -> Measured:
    return bench.peer("peer_recipes.py", job, run=run, classes=ours.result["classes"], device=bench.device, **options)


def seeded(bench: Bench, name: str, title: str, *flags: object, cold: bool = False) -> list[Measured]:
    """Only the first run starts with nothing kept, unless all must: the cache changes no result but by saving time."""
    return [
        photo_sets.train(
            bench, name, f"{title}-{name}-{seed}", "--seed", seed, *flags, cache=None if cold else f"{title}-{name}"
        )
        for seed in range(bench.seeds)
    ]


def accuracy_of(runs: list[Measured]) -> float:
    return mean(100 * run.result["accuracy"] for run in runs)


def scores(runs: list[Measured]) -> str:
    each = ", ".join(f"{100 * run.result['accuracy']:.1f}" for run in runs)
    return f"{accuracy_of(runs):.1f} ({each})"


def shape_of(bench: Bench, run: str) -> str:
    model: dict[str, Any] = bench.vit("info", "--ckpt", run).result["model"]
    return f"{model['depth']} blocks, {model['image_size']} px"


def some_photos(bench: Bench, run: str) -> list[str]:
    return [path for path, _ in photo_sets.listed(bench.work / run, "eval")[:PHOTOS_TO_PREDICT]]


def milliseconds_from_files(bench: Bench, run: str, model: str | None = None) -> float:
    """Without the start, as the peer is timed."""
    paths = some_photos(bench, run)
    one, several = (bench.vit("predict", *some, "--ckpt", model or run).seconds for some in (paths[:1], paths))
    return 1000 * (several - one) / (len(paths) - 1)


def milliseconds_in_openvino(bench: Bench, name: str, run: str) -> float:
    return bench.peer("peer_recipes.py", "in_openvino", name=name, paths=some_photos(bench, run)).result["ms"]


def default(bench: Bench) -> None:
    bench.vit("info", "--ckpt", BACKBONE)  # The download is not timed.
    on_cpu = bench.device == "cpu"
    last = "Predicting, ms: vit, OpenVINO" if on_cpu else "Fine-tuned in PyTorch"
    table("No flags", "Model", "Accuracy", "Probe", "Seconds: vit, probe", last)
    gains, training, last_ratios = [], [], []
    for name in photo_sets.wanted(bench):
        runs, first = seeded(bench, name, "default"), f"default-{name}-0"
        probe = peer(bench, "probe", first, runs[0])
        gains.append(accuracy_of(runs) - accuracy_of([probe]))
        training.append(probe.seconds / runs[0].seconds)
        if on_cpu:
            ours, theirs = milliseconds_from_files(bench, first), milliseconds_in_openvino(bench, "backbone", first)
            figures = f"{ours:.1f}, {theirs:.1f}"
        else:
            tuned = peer(bench, "fine_tune", first, runs[0], name="backbone", seed=0)
            ours, theirs = runs[0].seconds, tuned.seconds
            figures = f"{accuracy_of([tuned]):.1f} in {theirs:.1f} s"
        last_ratios.append(theirs / ours)
        seconds = f"{runs[0].seconds:.1f}, {probe.seconds:.1f}"
        row(name, shape_of(bench, first), scores(runs), f"{accuracy_of([probe]):.1f}", seconds, figures)
    speeds = verdict(geometric_mean(training), 3), verdict(geometric_mean(last_ratios), 2.5 if on_cpu else 2)
    row("Mean", "", verdict(mean(gains), 2, " points"), "", *speeds)


def resnet(bench: Bench) -> None:
    """By itself, since on a CPU it takes longer than all the rest."""
    table("ResNet-18, fine-tuned", "Accuracy", "Seconds")
    for name in photo_sets.wanted(bench):
        lists = photo_sets.train(bench, name, f"lists-{name}", "--config", "scratch.yaml", "--epochs", 0)
        runs = [peer(bench, "fine_tune", f"lists-{name}", lists, name="resnet", seed=s) for s in range(bench.seeds)]
        row(name, scores(runs), f"{runs[0].seconds:.0f}")


def latency(bench: Bench) -> None:
    table("--max-latency of ResNet-18 in OpenVINO", "Limit, ms", "Model", "Measured, ms", "Accuracy", "Seconds")
    for name in photo_sets.wanted(bench):
        photo_sets.train(bench, name, f"photos-{name}", "--config", "scratch.yaml", "--epochs", 0)
        limit = milliseconds_in_openvino(bench, "resnet", f"photos-{name}")
        runs, first = seeded(bench, name, "quick", "--max-latency", f"{limit:.2f}ms"), f"quick-{name}-0"
        measured = f"{milliseconds_from_files(bench, first):.1f}"
        row(name, f"{limit:.1f}", shape_of(bench, first), measured, scores(runs), f"{runs[0].seconds:.0f}")


def time_limit(bench: Bench) -> None:
    table("--time-limit 5m", "Model", "Accuracy", "Balanced", "Seconds")
    for name in photo_sets.wanted(bench):
        runs = seeded(bench, name, "limited", "--time-limit", "5m", cold=True)
        balanced = mean(100 * run.result["balanced_accuracy"] for run in runs)
        row(name, shape_of(bench, f"limited-{name}-0"), scores(runs), f"{balanced:.1f}", f"{runs[0].seconds:.0f}")


def by_class(bench: Bench, name: str) -> dict[str, list[str]]:
    """The training images, in the order of their hashes."""
    if not (bench.work / f"photos-{name}").exists():
        photo_sets.train(bench, name, f"photos-{name}", "--config", "scratch.yaml", "--epochs", 0)
    classes = defaultdict(list)
    for path, label in photo_sets.listed(bench.work / f"photos-{name}", "train"):
        classes[label].append(path)
    return classes


def write_list(bench: Bench, title: str, classes: dict[str, list[str]]) -> str:
    lines = [f"{path}\t{label}\n" for label, paths in classes.items() for path in paths]
    (bench.work / f"{title}.txt").write_text("".join(lines))
    return f"{title}.txt"


def again(bench: Bench) -> None:
    table("Again, with 5% more photos and a new class", "First, seconds", "Again", "Speed", "As with --no-cache")
    for name in photo_sets.wanted(bench, ("clothing", "grocery")):
        everything = by_class(bench, name)
        new_class = min(everything, key=lambda label: len(everything[label]))
        before = {label: paths[: round(len(paths) / 1.05)] for label, paths in everything.items() if label != new_class}
        first = bench.vit("train", write_list(bench, "before", before), "--out", f"before-{name}", cache=name)
        photos = write_list(bench, "after", everything)
        second = bench.vit("train", photos, "--out", f"after-{name}", cache=name)
        bench.vit("train", photos, "--out", f"uncached-{name}", "--no-cache")
        answers = [
            json.dumps(bench.vit("predict", *everything[new_class], "--ckpt", f"{run}-{name}").lines)
            for run in ("after", "uncached")
        ]
        require(answers[0] == answers[1], "the cache changed the model")
        row(name, f"{first.seconds:.1f}", f"{second.seconds:.1f}", verdict(first.seconds / second.seconds, 5), "Yes")


def shots(bench: Bench) -> None:
    counts = (1, 3, 5, 10)
    table("Photos in a class", *map(str, counts))
    for name in photo_sets.wanted(bench):
        classes, scoring = by_class(bench, name), photo_sets.parts(bench, name)[1]
        cells = []
        for count in counts:
            runs = []
            for draw in range(bench.seeds):
                few = {label: (paths * bench.seeds)[draw * count :][:count] for label, paths in classes.items()}
                flags = ["--eval-data", scoring, "--out", f"shots-{name}-{count}-{draw}"]
                runs.append(bench.vit("train", write_list(bench, "few", few), *flags, cache=name))
            cells.append(f"{accuracy_of(runs):.1f}")
        row(name, *cells)


def many(bench: Bench) -> None:
    table("Fashion-MNIST, no flags: images", "Seconds", "Milliseconds an image", "Peak MB", "Accuracy")
    for count in (5_000, 50_000):
        images = fashion_mnist.export("train", range(count), bench.work / f"fashion-{count}")
        run = bench.vit("train", images, "--eval-data", photo_sets.parts(bench, "fashion")[1])
        row(count, f"{run.seconds:.0f}", f"{1000 * run.seconds / count:.1f}", f"{run.peak_mb:.0f}", scores([run]))
