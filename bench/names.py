"""Guessing from the classes' names alone, against transformers."""

from itertools import product
from pathlib import Path
from statistics import mean

import photo_sets
from harness import Bench, require, row, table, verdict

GUESSER = "google/siglip2-base-patch16-224"
VEHICLES = ["car", "motorcycle", "truck"]
LISTS = {
    "English": VEHICLES,
    "Chinese": ["汽车", "摩托车", "卡车"],
    "Mixed": ["Sports Car", "摩托车 (motorbike)", "ÜBERLANDBUS", "pick-up truck 4x4"],
}


def vehicles(bench: Bench, part: int) -> dict[str, str]:
    """The class of each picture in the tutorial's training or evaluation list."""
    listing = photo_sets.parts(bench, "vehicles")[part]
    rows = (line.split() for line in listing.read_text().splitlines())
    return {str(listing.parent / path): VEHICLES[int(label)] for path, label in rows}


def agreement(bench: Bench) -> None:
    paths = list(vehicles(bench, 1))[:12]
    table("Largest gap to transformers' probabilities", "Which resizes with", *LISTS)
    for model, resizer in product((GUESSER, "google/siglip-base-patch16-224"), ("pil", "torchvision")):
        gaps = []
        for names in LISTS.values():
            answers = bench.vit("predict", *paths, "--model", model, "--classes", ",".join(names)).lines
            theirs = bench.peer(
                "peer_names.py", "probabilities", model=model, names=names, paths=paths, resizer=resizer
            ).result
            pairs = zip(answers, theirs["probabilities"], strict=True)
            gaps.append(
                max(abs(top["probability"] - p[names.index(top["label"])]) for ours, p in pairs for top in ours["top"])
            )
        row(model, resizer, *(f"{gap:.4f}" for gap in gaps))


def close_calls(bench: Bench) -> None:
    """Sorting guesses in int8 first, and these vague names make many close calls."""
    folder = bench.data / "clothing" / "test"
    classes = ["--classes", ",".join(sorted(each.name for each in folder.iterdir()))]
    exact = bench.vit("predict", folder, *classes)
    sorting = bench.vit("sort", folder, *classes, "--out", "clothes", "--dry-run")
    table("Clothing, by its folders' names", "Right", "Same as predict", "Seconds")
    answers = {line["path"]: line["label"] for line in exact.lines}
    places = {line["path"]: Path(line["to"]).parent.name for line in sorting.lines}
    for name, run, labels in (("predict", exact, answers), ("sort", sorting, places)):
        right = mean(label == Path(path).parent.name for path, label in labels.items())
        same = mean(label == answers[path] for path, label in labels.items())
        row(name, f"{100 * right:.1f}%", f"{100 * same:.1f}%", f"{run.seconds:.0f}")


def from_names(bench: Bench) -> None:
    """The pile is the tutorial's training list, and the unseen pictures are its evaluation list."""
    truth, unseen = vehicles(bench, 0), vehicles(bench, 1)
    (bench.work / "pile.txt").write_text("".join(f"{path}\n" for path in truth))
    classes = ["--classes", ",".join(VEHICLES)]
    bench.vit("predict", next(iter(truth)), *classes)  # The download is not timed.
    peer = bench.peer("peer_names.py", "pipeline", model=GUESSER, names=VEHICLES, paths=list(truth))
    peer_seconds = peer.seconds - peer.result["choosing"]
    table(f"{len(truth)} vehicles, from names", "Right", "Seconds", "Speed")
    right = mean(label == wanted for label, wanted in zip(peer.result["labels"], truth.values(), strict=True))
    row("transformers' pipeline", f"{100 * right:.1f}%", f"{peer_seconds:.0f}", "")

    sorting = bench.vit("sort", "pile.txt", "--out", "sorted-by-name", *classes)
    require(len(sorting.lines) == len(truth), "some pictures were not sorted")
    right = mean(Path(line["to"]).parent.name == truth[line["path"]] for line in sorting.lines)
    row("vit sort", f"{100 * right:.1f}%", f"{sorting.seconds:.0f}", verdict(peer_seconds / sorting.seconds, 2))

    training = bench.vit("train", "pile.txt", "--out", "by-name", *classes)
    answers = bench.vit("predict", *unseen, "--model", "by-name").lines
    right = mean(answer["label"] == unseen[answer["path"]] for answer in answers)
    speed = verdict(peer_seconds / training.seconds, 2)
    row(f"vit train, on {len(unseen)} others", f"{100 * right:.1f}%", f"{training.seconds:.0f}", speed)
