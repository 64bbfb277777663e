"""Time and memory as the data grows."""

import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from accuracy import sample_photos
from harness import TINY, Bench, row, table, verdict
from training import Case, train

# So small that the data's own costs show.
SMALL_MODEL = "model: {image_size: 16, patch_size: 8, embed_dim: 16, depth: 1, num_heads: 1}"


def small_images(folder: Path, count: int) -> list[Path]:
    """Distinct 32 px pictures in ten class folders."""
    random = np.random.default_rng(count)
    paths = [folder / str(index % 10) / f"{index}.jpg" for index in range(count)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).resize((32, 32)).save(path)
    return paths


def many_images(bench: Bench) -> None:
    (bench.work / "small.yaml").write_text(
        SMALL_MODEL + "\ntrain: {epochs: 1, batch_size: 256, save_steps: 0}\ndata: {cache_mb: 16}\n"
    )
    table("Images, with a 16 MB cache", "Train, one epoch", "Peak MB", "Predict", "Peak MB", "Duplicates", "Peak MB")

    def measure(title: str, data: Path, *inputs: Path) -> None:
        runs = [
            bench.vit("train", data, "--config", "small.yaml"),
            bench.vit("predict", *inputs, "--top-k", 1, keep_output=False),
            bench.vit("audit", data, "--config", "small.yaml", keep_output=False),
        ]
        row(title, *(cell for run in runs for cell in (f"{run.seconds:.1f} s", f"{run.peak_mb:.0f}")))

    for count in (20_000, 200_000):
        folder = bench.work / f"small-{count}"
        paths = small_images(folder, count)
        measure(f"{count:,} in folders", folder, folder)
    with (bench.work / "million.txt").open("w") as listing:
        listing.writelines(f"{path}\t{path.parent.name}\n" for _ in range(5) for path in paths)
    measure("A list of 1,000,000 lines, naming each of those five times", bench.work / "million.txt", *[folder] * 5)


def beyond_the_cache(bench: Bench) -> None:
    archive = bench.work / "500px"
    with zipfile.ZipFile(archive, "w") as files:
        for index, path in enumerate(sample_photos(bench) * 4):
            encoded = io.BytesIO()
            Image.open(path).convert("RGB").resize((500, 375 + index // 100)).save(encoded, "JPEG", quality=90)
            files.writestr(f"{index % 2}/{index}.jpg", encoded.getvalue())
    case = Case("", TINY, 32, 0)
    rates = dict.fromkeys((2048, 0), 0.0)
    for megabytes in [*rates] * 2:
        data = {"eval_fraction": 0, "cache_mb": megabytes}
        run = train(bench, case, round(bench.seconds), archive, data=data)
        rates[megabytes] += run.result["images_per_second"] / 2
    table("ViT-Ti on 500 px JPEGs, images/s: all cached", "None cached", "Share of full speed")
    row(f"{rates[2048]:.1f}", f"{rates[0]:.1f}", verdict(100 * rates[0] / rates[2048], 85, "%"))


def scale(bench: Bench) -> None:
    if bench.wants("many"):
        many_images(bench)
    if bench.wants("cache"):
        beyond_the_cache(bench)
