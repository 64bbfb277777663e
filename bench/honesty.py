"""Whether the score that a run prints holds on other photos, and whether the way pictures are stored matters."""

from statistics import mean

import numpy as np
from PIL import Image

from harness import Bench, row, table

SEEDS = (1, 2, 3)
SETS = {"tiles": "test", "grocery": "val", "clothing": "test"}
STORAGE = {"8 bits": (0, 255), "10 bits": (0, 1023), "12 bits": (0, 4095), "7,900 to 8,300": (7900, 8300)}


def headline(bench: Bench) -> None:
    table("No evaluation data", "Printed, by split seed", "On the set's own test photos", "Mean gap")
    for name, test in SETS.items():
        for recipe, flags in (("frozen", ("--epochs", 0, "--set=model.image_size=308")), ("no flags", ())):
            if not bench.wants(f"{name}, {recipe}"):
                continue
            printed, true = [], []
            for seed in SEEDS:
                run = f"headline-{name}-{recipe}-{seed}"
                arguments = (*flags, "--set", f"data.split_seed={seed}", "--out", run)
                printed.append(bench.vit("train", bench.data / name / "train", *arguments).result["accuracy"])
                true.append(bench.vit("eval", bench.data / name / test, "--ckpt", run).result["accuracy"])
            scores = (", ".join(f"{score:.1%}" for score in each) for each in (printed, true))
            row(f"{name}, {recipe}", *scores, f"{100 * (mean(printed) - mean(true)):+.1f} (target within 4)")


def bit_depths(bench: Bench) -> None:
    table("Clothing in grey at 160 px, frozen", "Accuracy on its test photos")
    for index, (title, (low, high)) in enumerate(STORAGE.items()):
        folder = bench.work / f"depth-{index}"
        for photo in (bench.data / "clothing").glob("*/*/*.jpg"):
            levels = np.asarray(Image.open(photo).convert("L").resize((160, 160)), np.float64)
            path = folder / photo.relative_to(bench.data / "clothing").with_suffix(".png")
            path.parent.mkdir(parents=True, exist_ok=True)
            values = np.round(low + levels * (high - low) / 255).astype(np.uint8 if high == 255 else np.uint16)
            Image.fromarray(values).save(path, compress_level=1)
        run = bench.vit("train", folder, "--epochs", 0, "--set=model.image_size=224")
        row(title, f"{run.result['accuracy']:.1%}")
