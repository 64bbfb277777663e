"""The labelled sets that the default recipe is judged on."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import fashion_mnist
from harness import Bench, Measured

NAMES = ("vehicles", "grocery", "clothing", "tiles", "leaves", "thumbnails", "fashion")


def wanted(bench: Bench, names: tuple[str, ...] = NAMES) -> Iterator[str]:
    return filter(bench.wants, names)


def parts(bench: Bench, name: str) -> tuple[Path, Path]:
    """What to train on, and what to score."""
    folder = bench.data / name
    if name == "vehicles":
        unpacked = bench.work / name
        if not unpacked.exists():
            zipfile.ZipFile(bench.vehicles).extractall(unpacked)
            for part in ("train.txt", "eval.txt"):
                (unpacked / part).write_text((folder / part).read_text().replace("work/", ""))
        return unpacked / "train.txt", unpacked / "eval.txt"
    if name == "fashion":
        return (
            fashion_mnist.export("train", range(5_000), bench.work / "fashion-5000"),
            fashion_mnist.export("t10k", range(2_000), bench.work / "fashion-test-2000"),
        )
    if name == "leaves":
        return folder / "stress-train.csv", folder / "stress-test.csv"
    return folder / "train", folder / ("val" if name == "grocery" else "test")


def train(bench: Bench, name: str, out: str, *flags: object, cache: str | None = None) -> Measured:
    training, scoring = parts(bench, name)
    return bench.vit("train", training, "--eval-data", scoring, "--out", out, *flags, cache=cache)


def listed(run: Path, part: str) -> list[list[str]]:
    """The path and the label of each image in a run's "train" or "eval" part."""
    return [line.split("\t") for line in (run / f"{part}.txt").read_text().splitlines()]
