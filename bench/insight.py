"""How well the audit, the heat maps and the probabilities tell the truth."""

import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from accuracy import CLASSIFIER, sample_photos
from harness import BACKBONE, Bench, require, row, table, verdict

Labelled = list[tuple[Path, str]]


def labelled_sets(bench: Bench) -> dict[str, Labelled]:
    zipfile.ZipFile(bench.vehicles).extractall(bench.work / "unpacked")
    vehicles = sorted((bench.work / "unpacked" / "Data").glob("*.png"))
    groceries = sorted((bench.data / "grocery" / "train").glob("*/*"))
    return {
        "vehicles": [(path, path.name[0]) for path in vehicles],
        "grocery": [(path, path.parent.name) for path in groceries],
    }


def write_list(bench: Bench, images: Labelled) -> Path:
    path = bench.work / "audited.txt"
    path.write_text("".join(f"{image}\t{label}\n" for image, label in images))
    return path


def wrong_labels(bench: Bench, sets: dict[str, Labelled]) -> None:
    table("5% of labels flipped", "Flipped", "Among vit's top 1.5 times as many", "Among cleanlab's", "Time")
    # The sizes are given, so that cleanlab gets the same features.
    for name, size, target in [("vehicles", 168, 90), ("grocery", 224, 80)]:
        random = np.random.default_rng(1)  # Seed 0 served to choose how long the list of suspects is.
        paths = [path for path, _ in sets[name]]
        classes, labels = np.unique([label for _, label in sets[name]], return_inverse=True)
        flipped = random.choice(len(paths), len(paths) // 20, replace=False)
        labels[flipped] = (labels[flipped] + random.integers(1, len(classes), len(flipped))) % len(classes)
        top = len(flipped) * 3 // 2
        listing = write_list(bench, list(zip(paths, classes[labels], strict=True)))
        run = bench.vit("audit", listing, f"--set=model.image_size={size}")
        suspects = {suspect["path"] for suspect in run.result["suspect_labels"][:top]}
        ours = sum(str(paths[i]) in suspects for i in flipped)

        geometry = (f"model.image_size={size}", "preprocess.resize=squash", "preprocess.crop_fraction=1")
        bench.vit("embed", *paths, "--ckpt", BACKBONE, *(f"--set={key}" for key in geometry), "--out", "features.npy")
        ranking = bench.peer("peer_audit.py", "rank_labels", features="features.npy", labels=labels.tolist()).result
        theirs = len(set(ranking["order"][:top]) & set(flipped.tolist()))
        found = f"{ours}: {verdict(100 * ours / len(flipped), target, '%')}"
        row(name, len(flipped), found, theirs, f"{run.seconds:.0f} s")


def altered_copy(source: Path, target: Path, random: np.random.Generator) -> None:
    image = Image.open(source).convert("RGB")
    kind = random.integers(3)  # Resized, recompressed, or both.
    scale = random.uniform(0.4, 1.5) if kind != 1 else 1
    image = image.resize((round(image.width * scale), round(image.height * scale)), random.choice([1, 2, 3]))
    encoded = io.BytesIO()
    image.save(encoded, "PNG" if kind == 0 else "JPEG", quality=int(random.integers(30, 91)))
    target.write_bytes(encoded.getvalue())


def duplicates(bench: Bench, sets: dict[str, Labelled]) -> None:
    table("Duplicates", "Exact sets as given", "Near sets as given", "Of 200 planted copies", "Wrongly joined")
    for name, images in sets.items():
        audit = ("audit", "--config", "scratch.yaml")  # Which has no backbone, and so leaves the labels alone.
        given = bench.vit(*audit, write_list(bench, images)).result
        random = np.random.default_rng(0)
        original_of = {}
        for index in random.choice(len(images), 200, replace=False):
            copy = bench.work / f"copy-{index}.jpg"
            altered_copy(images[index][0], copy, random)
            original_of[str(copy)] = str(images[index][0])
        planted = [(Path(copy), images[0][1]) for copy in original_of]
        found = bench.vit(*audit, write_list(bench, images + planted)).result["duplicates"]
        matched = sum(original_of.get(path) in paths for paths in found for path in paths)
        originals = [{original_of.get(path, path) for path in paths} for paths in found]
        known = [set(paths) for paths in given["duplicates"]]
        wrong = sum(len(paths) > 1 and paths not in known for paths in originals)
        exact = len(given["exact_duplicates"])
        row(name, exact, len(known) - exact, verdict(matched / 2, 95, "%"), wrong)


def audit(bench: Bench) -> None:
    sets = labelled_sets(bench)
    if bench.wants("labels"):
        wrong_labels(bench, sets)
    if bench.wants("duplicates"):
        duplicates(bench, sets)


def covering(bench: Bench, model: object, paths: list[Path]) -> list[float]:
    """The predicted class's mean probability: as it is, under the hottest fifth of the patches, and a random fifth."""
    about = bench.vit("info", "--ckpt", model).result
    require(about["preprocess"]["resize"] == "squash", "this needs a model that sees whole pictures")
    answers = bench.vit("predict", *paths, "--ckpt", model, "--explain", "heat").lines
    random = np.random.default_rng(0)
    means = [float(np.mean([answer["confidence"] for answer in answers]))]
    for hottest in (True, False):
        covered = [bench.work / f"covered-{index}.png" for index in range(len(paths))]
        for answer, file in zip(answers, covered, strict=True):
            heat = np.array(answer["heat"])
            order = (-heat if hottest else random.random(heat.shape)).argsort(axis=None)
            mask = np.isin(np.arange(heat.size), order[: heat.size // 5]).reshape(heat.shape)
            image = Image.open(answer["path"]).convert("RGB")
            image.paste((128, 128, 128), mask=Image.fromarray(mask).resize(image.size, Image.Resampling.NEAREST))
            image.save(file, compress_level=0)
        after = bench.vit("predict", *covered, "--ckpt", model, "--top-k", 1000).lines
        odds = [
            max(choice["probability"] for choice in now["top"] if choice["label"] == before["label"])
            for before, now in zip(answers, after, strict=True)
        ]
        means.append(float(np.mean(odds)))
    return means


def explain(bench: Bench) -> None:
    table("The class's probability, on 100 photos", "As they are", "Hottest fifth covered", "Random fifth covered")
    row(CLASSIFIER, *(f"{value:.1%}" for value in covering(bench, CLASSIFIER, sample_photos(bench))))
    if not (bench.work / "grocery-1").exists():
        bench.vit("train", bench.data / "grocery", "--out", "grocery-1")
    groceries = sorted((bench.data / "grocery" / "val").glob("*/*"))
    some = [groceries[i * len(groceries) // 100] for i in range(100)]
    row("grocery, no flags", *(f"{value:.1%}" for value in covering(bench, "grocery-1", some)))
