"""What `vit label` asks, with answers simulated from the true labels, and how quickly its page answers."""

import json
import os
import random
import subprocess
import time
import urllib.request
from statistics import mean, median
from typing import Any

from PIL import Image

import photo_sets
from harness import VIT, Bench, row, table
from recipe import by_class

RARE_SHARE = 0.03
LARGE_PILE = 20_000


def asked_about(bench: Bench, truth: dict[str, str], count: int, at_once: int) -> list[str]:
    (bench.work / "pile.txt").write_text("".join(f"{path}\n" for path in truth))
    asked: list[str] = []
    while len(asked) < count:
        (bench.work / "labels.csv").write_text("path,label\n" + "".join(f"{path},{truth[path]}\n" for path in asked))
        asked += bench.vit("label", "pile.txt", "--unlabelled", "--next", at_once, cache="label").result["paths"]
    return asked[:count]


def accuracy_from(bench: Bench, name: str, truth: dict[str, str], paths: list[str]) -> float:
    """Of the default recipe at its first size. A class that has no label counts as wrong."""
    (bench.work / "some.txt").write_text("".join(f"{path}\t{truth[path]}\n" for path in paths))
    known = {truth[path] for path in paths}
    scored = photo_sets.listed(bench.work / f"photos-{name}", "eval")
    (bench.work / "scored.txt").write_text("".join(f"{path}\t{label}\n" for path, label in scored if label in known))
    flags = ["--eval-data", "scored.txt", "--set", "model.image_size=154"]
    result = bench.vit("train", "some.txt", *flags, cache="label").result
    return 100 * result["accuracy"] * result["eval_images"] / len(scored)


def questions(bench: Bench) -> None:
    table("Labels a class", "5 chosen", "10 at random", "10 chosen", "20 at random", "Answers until a rare class")
    for name in photo_sets.wanted(bench, ("clothing", "vehicles", "grocery")):
        classes = by_class(bench, name)
        truth = {path: label for label, paths in classes.items() for path in paths}
        chosen = asked_about(bench, truth, 10 * len(classes), min(20, len(classes)))
        cells = []
        for count in (5 * len(classes), 10 * len(classes)):
            draws = [random.Random(seed).sample(sorted(truth), 2 * count) for seed in range(bench.seeds)]
            cells.append(f"{accuracy_from(bench, name, truth, chosen[:count]):.1f}")
            cells.append(f"{mean(accuracy_from(bench, name, truth, draw) for draw in draws):.1f}")
        waits = []
        for rare in sorted(classes, key=lambda label: -len(classes[label]))[:10]:
            pile = {path: label for path, label in truth.items() if label != rare}
            pile |= dict.fromkeys(classes[rare][: round(len(pile) * RARE_SHARE / (1 - RARE_SHARE))], rare)
            labels = [pile[path] for path in asked_about(bench, pile, 40, 10)]
            waits.append(str(labels.index(rare) + 1) if rare in labels else "over 40")
        row(name, *cells, ", ".join(waits))


def page(bench: Bench) -> None:
    """The pile is copies of 500 photos, so that all its features are soon kept."""
    pile = bench.work / "large-pile"
    if not pile.exists():
        pile.mkdir()
        for index, photo in enumerate(sorted((bench.data / "clothing/train").glob("*/*"))[::2]):
            Image.open(photo).save(pile / f"{index}.jpg")
        for index in range(500, LARGE_PILE):
            os.link(pile / f"{index % 500}.jpg", pile / f"{index}.jpg")
    (bench.work / "large.csv").unlink(missing_ok=True)
    command = [str(VIT), "label", str(pile), "--labels", "large.csv", "--threads", str(bench.threads), "--quiet"]
    environment = {**os.environ, "VIT_CACHE": str(bench.work / "caches" / f"page-{time.time_ns()}")}
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=bench.work, env=environment) as process:
        assert process.stdout
        address = process.stdout.readline().strip()
        seconds: dict[str, list[float]] = {}

        def call(action: str, **request: Any) -> Any:
            start = time.perf_counter()
            reply = json.load(urllib.request.urlopen(address + action, json.dumps(request).encode()))
            seconds.setdefault(action, []).append(time.perf_counter() - start)
            return reply

        try:
            for card in call("show", view="groups")["cards"]:
                urllib.request.urlopen(f"{address}small/{card['photo']}").read()
            first_screen = time.perf_counter() - started
            while call("status")["status"]["lookedAt"] < LARGE_PILE:
                time.sleep(1)
            for _ in range(15):
                shown = [card["photo"] for card in call("show", view="next")["cards"]]
                for photo in shown:
                    call("answer", shown=shown, answers=[{"photo": photo, "label": f"class {photo % 80}"}])
        finally:
            process.terminate()
    table(f"{LARGE_PILE} photos: first screen, s", "An answer, ms", "New questions, ms")
    row(f"{first_screen:.1f}", *(f"{1000 * median(seconds[action]):.0f}" for action in ("answer", "show")))
