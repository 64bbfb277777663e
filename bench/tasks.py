"""Tags, numbers, unfamiliar pictures, rare defects and long pictures, with the default recipe."""

import csv
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image

import photo_sets
from harness import Bench, Measured, row, table, verdict
from recipe import milliseconds_from_files, scores, shape_of

FAMILIAR_SETS = ("vehicles", "grocery", "clothing", "leaves")
STRANGERS_FROM_EACH_SET = 100
FALSE_ALARMS = 0.05


def runs_on(bench: Bench, title: str, training: Path, scoring: Path, *flags: object) -> list[Measured]:
    """Only the first starts with nothing kept."""
    return [
        bench.vit(
            "train", training, "--eval-data", scoring, "--out", f"{title}-{seed}", "--seed", seed, *flags, cache=title
        )
        for seed in range(bench.seeds)
    ]


def tasks(bench: Bench) -> None:
    leaves = bench.data / "leaves"
    single = photo_sets.train(bench, "leaves", "one-label").seconds
    tags = runs_on(bench, "tags", leaves / "diseases-train.csv", leaves / "diseases-test.csv")
    numbers = runs_on(
        bench, "numbers", leaves / "severity-train.csv", leaves / "severity-test.csv", "--task", "regression"
    )
    probe = bench.peer("peer_recipes.py", "probe_tags_and_numbers", folder=leaves, device=bench.device).result

    def figure(runs: list[Measured], key: str) -> float:
        return mean(run.result["metrics"][key] for run in runs)

    def seconds(runs: list[Measured]) -> str:
        return f"{runs[0].seconds:.0f}, {runs[0].seconds / single:.2f}× one label's"

    table("Leaves", "Model", "vit", "Probe", "Gain", "Seconds")
    ours, theirs = 100 * figure(tags, "mean_average_precision"), 100 * probe["mean_average_precision"]
    gain = verdict(ours - theirs, 3, " points")
    row("Mean average precision", shape_of(bench, "tags-0"), f"{ours:.1f}", f"{theirs:.1f}", gain, seconds(tags))
    ours, theirs = figure(numbers, "mae"), probe["mae"]
    gain = verdict(100 * (1 - ours / theirs), 10, "%")
    row("Mean error", shape_of(bench, "numbers-0"), f"{ours:.3f}", f"{theirs:.3f}", gain, seconds(numbers))
    row(
        "Intervals that hold",
        "",
        ", ".join(f"{100 * figure([run], 'interval_coverage'):.1f}%" for run in numbers),
        "",
        "",
        "",
    )


def blanks_and_noise(bench: Bench) -> dict[str, list[str]]:
    random = np.random.default_rng(0)
    colours = [(level,) * 3 for level in (0, 64, 128, 192, 255)] + list(random.integers(0, 256, (15, 3)))
    pictures = {
        "blank": [np.full((300, 400, 3), colour) for colour in colours],
        "noise": [random.integers(0, 256, (side, side, 3)) for side in range(32, 432, 20)],
    }
    for kind, arrays in pictures.items():
        for index, pixels in enumerate(arrays):
            Image.fromarray(pixels.astype(np.uint8)).save(bench.work / f"{kind}-{index}.png")
    return {kind: [f"{kind}-{index}.png" for index in range(len(arrays))] for kind, arrays in pictures.items()}


def unfamiliar(bench: Bench) -> None:
    own = {}
    for name in FAMILIAR_SETS:
        if not (bench.work / f"default-{name}-0").exists():  # Section `default` makes them too.
            photo_sets.train(bench, name, f"default-{name}-0")
        own[name] = [path for path, _ in photo_sets.listed(bench.work / f"default-{name}-0", "eval")]
    shown = {name: paths[:: max(1, len(paths) // STRANGERS_FROM_EACH_SET)] for name, paths in own.items()}
    shown |= blanks_and_noise(bench)
    table("Flagged, %, by the model of", *shown)
    strangers: list[float] = []
    familiar = []
    for name in FAMILIAR_SETS:
        shares = {}
        for kind, paths in (shown | {name: own[name]}).items():
            answers = bench.vit("predict", *paths, "--ckpt", f"default-{name}-0").lines
            shares[kind] = 100 * mean(answer["unfamiliar"] for answer in answers)
        row(name, *(f"{share:.1f}" for share in shares.values()))
        familiar.append(shares.pop(name))
        strangers += shares.values()
    print(f"\nOthers: {verdict(mean(strangers), 95, '%')}. Its own: {mean(familiar):.1f}%.")


def good_or_defect(bench: Bench, part: str) -> Path:
    paths = sorted((bench.data / "tiles" / part).glob("*/*"))
    lines = [f"{path}\t{'good' if path.parent.name == 'good' else 'defect'}\n" for path in paths]
    (bench.work / f"defects-{part}.txt").write_text("".join(lines))
    return bench.work / f"defects-{part}.txt"


def rare(bench: Bench) -> None:
    training, scoring = good_or_defect(bench, "train"), good_or_defect(bench, "test")
    is_defect = np.array([line.endswith("defect") for line in scoring.read_text().splitlines()])
    table(
        "Tiles, good against any defect",
        "Model",
        "Caught at 5% false alarms",
        "Asked",
        "Recall",
        "False alarms",
        "Foretold",
    )
    for seed, asked in zip(range(bench.seeds), (0.9, 0.8, 0.7), strict=False):
        run = f"defects-{seed}"
        flags = ["--eval-data", scoring, "--recall", f"defect={asked}", "--seed", seed, "--out", run]
        foretold = bench.vit("train", training, *flags, cache="defects").result["thresholds"][0]["false_alarms"]
        answers = bench.vit("predict", scoring, "--ckpt", run).lines
        odds = np.array([next(c["probability"] for c in answer["top"] if c["label"] == "defect") for answer in answers])
        alarms = np.array([answer["label"] == "defect" for answer in answers])
        caught = np.mean(odds[is_defect] > np.quantile(odds[~is_defect], 1 - FALSE_ALARMS, method="higher"))
        shares = (asked, alarms[is_defect].mean(), alarms[~is_defect].mean(), foretold)
        row(f"Seed {seed}", shape_of(bench, run), verdict(100 * caught, 75, "%"), *(f"{share:.1%}" for share in shares))


def stretched_leaves(bench: Bench, listed: Path) -> Path:
    folder = bench.work / "long"
    (folder / "leaf").mkdir(parents=True, exist_ok=True)
    for line in csv.DictReader(listed.open()):
        Image.open(listed.parent / line["path"]).resize((640, 160)).save(folder / line["path"], quality=92)
    (folder / listed.name).write_text(listed.read_text())
    return folder / listed.name


def long(bench: Bench) -> None:
    training, scoring = (stretched_leaves(bench, part) for part in photo_sets.parts(bench, "leaves"))
    table("Leaves, stretched to 4:1", "Model", "Accuracy", "Training, s", "Predicting, ms")
    padding = ("--set", "model.image_size=308", "--set", "preprocess.resize=pad")
    times = []
    for title, flags in {"proportioned": (), "padded": padding}.items():
        runs = runs_on(bench, title, training, scoring, *flags)
        times.append((runs[0].seconds, milliseconds_from_files(bench, f"{title}-0")))
        row(title, shape_of(bench, f"{title}-0"), scores(runs), *(f"{time:.1f}" for time in times[-1]))
    row("Speed", "", "", *(verdict(slow / fast, 2.5) for fast, slow in zip(*times, strict=True)))
