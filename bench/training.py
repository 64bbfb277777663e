"""Training speed and memory. `vit` reads, decodes, trains and saves; PyTorch only steps on a batch in memory."""

import json
import math
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import BASE, SMALL, TINY, Bench, Measured, forward_gflop, require, row, table, verdict, vit_shape


@dataclass
class Case:
    name: str
    shape: dict[str, Any]
    batch: int
    target: float
    classes: int = 3
    avx2: bool = False
    threads: int | None = None


DROPOUT = {"dropout": 0.1, "attention_dropout": 0.1}
ENCODER = {"mlp_dim": 2048, "init": "pytorch", "dropout": 0.01, "attention_dropout": 0.01}
CASES = [
    Case("ViT-Ti/16", TINY, 32, 2.6),
    Case("32 px, patch 4, width 192, 6 blocks", vit_shape(192, 6, 32, 4, 6), 128, 2.3),
    Case("ViT-S/16", SMALL, 32, 2.1),
    Case("ViT-B/16", BASE, 8, 1.8),
    Case("torch_encoder.yaml", BASE | ENCODER, 8, 2),
    Case("untuned: width 320, 5 heads, patch 14, 4 blocks", vit_shape(320, 5, 168, 14, 4), 24, 1.6),
    Case("untuned: width 192 at 384 px, 4 blocks", vit_shape(192, 3, 384, 16, 4), 8, 1.6),
    Case("untuned: ViT-S/32, 1,000 classes", vit_shape(384, 6, 224, 32), 64, 1.6, classes=1000),
    Case("untuned: ViT-Ti, batch 1", TINY, 1, 1.6),
    Case("untuned: width 96, 64 px, batch 512", vit_shape(96, 4, 64, 8, 4), 512, 1.6),
    Case("untuned: ViT-Ti, dropout 0.1", TINY | DROPOUT, 16, 1.6),
    Case("untuned: ViT-Ti, one thread", TINY, 8, 1.6, threads=1),
    Case("ViT-Ti/16 held to AVX2", TINY, 16, 1.6, avx2=True),
]


def data_with(bench: Bench, classes: int) -> Path:
    """The vehicles, under made-up labels if more classes are wanted."""
    if classes == 3:
        return bench.vehicles
    names = [name for name in zipfile.ZipFile(bench.vehicles).namelist() if name.endswith(".png")]
    listing = bench.work / "many.txt"
    listing.write_text("".join(f"{bench.vehicles}/{name}\tc{i % classes}\n" for i, name in enumerate(names)))
    return listing


def train(bench: Bench, case: Case, steps: int, images: Path | None = None, **sections: dict[str, Any]) -> Measured:
    recipe = {"batch_size": case.batch, "epochs": 1000, "save_steps": 0, "eval_epochs": 0}
    config = {"data": {"eval_fraction": 0}, "model": case.shape, "train": recipe, **sections}
    (bench.work / "case.yaml").write_text(json.dumps(config))
    shutil.rmtree(bench.work / "run", ignore_errors=True)
    data = images or data_with(bench, case.classes)
    return bench.vit("train", data, "--config", "case.yaml", "--max-steps", steps, "--out", "run", avx2=case.avx2)


def peer(bench: Bench, case: Case, mode: str) -> Measured:
    options = {"shape": case.shape, "classes": case.classes, "batch": case.batch, "seconds": bench.seconds / 5}
    return bench.peer("peer_training.py", "steps", case.avx2, mode=mode, **options)


def check_against_timm(bench: Bench) -> None:
    result = train(bench, CASES[0], 2, data={"eval_fraction": 0.01}).result
    theirs = bench.peer("peer_training.py", "check_checkpoint", run="run", classes=result["classes"], shape=TINY)
    paths = [line.split("\t")[0] for line in (bench.work / "run" / "eval.txt").read_text().splitlines()]
    ours = bench.vit("predict", *paths, "--ckpt", "run", "--precision", "fp32").lines
    gap = max(abs(one["confidence"] - other) for one, other in zip(ours, theirs.result["confidence"], strict=True))
    require(gap < 1e-3, f"timm and vit differ by {gap} on the trained weights")
    print(f"torch.load(weights_only=True) opens final.pt, and timm's probabilities from it are within {gap:.0e}.")


def speed(bench: Bench) -> None:
    check_against_timm(bench)
    peaks = {avx2: bench.peak_gflops(avx2) for avx2 in (False, True)}
    print(f"Peak GFLOP/s: {peaks[False]}; held to AVX2: {peaks[True]}")
    table(
        "Images/s",
        "Batch",
        "PyTorch's best",
        "With the last-block saving",
        "vit",
        "Ratio",
        "Against that saving",
        "Whole command",
        "Share of peak",
        "Peak MB, vit / PyTorch",
    )
    all_threads = bench.threads
    for case in filter(lambda case: bench.wants(case.name), CASES):
        bench.threads = case.threads or all_threads
        peak = peaks[case.avx2]
        modes = ["fp32", "bf16"] if peak["bf16"] else ["fp32"]
        runs = {mode: peer(bench, case, mode) for mode in modes}
        rates = {mode: run.result["images_per_second"] for mode, run in runs.items()}
        eager = max(rates, key=lambda mode: rates[mode])
        if bench.with_compile:
            rates[eager + "+compile"] = peer(bench, case, eager + "+compile").result["images_per_second"]
        best = max(rates, key=lambda mode: rates[mode])
        saving = peer(bench, case, best + "+saving").result["images_per_second"]

        steps = max(3, math.ceil(bench.seconds * 2 * rates[best] / case.batch))
        ours = train(bench, case, steps)
        rate = ours.result["images_per_second"]
        per_epoch = math.ceil(ours.result["train_images"] / case.batch)
        images = steps // per_epoch * ours.result["train_images"] + steps % per_epoch * case.batch
        share = 3 * forward_gflop(case.shape) * rate / (peak[modes[-1]] * bench.threads / all_threads)
        whole = f"{images / ours.seconds / rates[best]:.2f}× in {ours.seconds:.0f} s"
        memory_used = f"{ours.peak_mb:.0f} / {runs[eager].peak_mb:.0f}"
        ratio = verdict(rate / rates[best], case.target)
        row(
            case.name,
            case.batch,
            f"{rates[best]:.1f} ({best})",
            f"{saving:.1f}",
            f"{rate:.1f}",
            ratio,
            f"{rate / saving:.2f}×",
            whole,
            f"{share:.0%}",
            memory_used,
        )
    bench.threads = all_threads


def memory(bench: Bench) -> None:
    small, large = (Case("", SMALL, batch, 0) for batch in (32, 512))
    theirs = min(peer(bench, small, mode).peak_mb for mode in ("fp32", "bf16"))
    at_32, at_512 = train(bench, small, 2).peak_mb, train(bench, large, 1).peak_mb
    table("ViT-S training", "Peak MB", "Ratio")
    row("PyTorch, batch 32", f"{theirs:.0f}", "")
    row("vit, batch 32", f"{at_32:.0f}", f"{at_32 / theirs:.2f} of PyTorch's (target 0.5)")
    row("vit, batch 512", f"{at_512:.0f}", f"{at_512 / at_32:.2f} of batch 32's (target 1.3)")


def augmentation(bench: Bench) -> None:
    everything = {"crop_scale": 0.3, "crop_padding": 8, "flip": 0.5, "color_jitter": 0.4, "trivial": True}
    everything |= {"erase": 0.25, "mixup": 0.8, "cutmix": 1}
    result = train(bench, CASES[0], round(bench.seconds * 2), augment=everything).result
    table("ViT-Ti with every augmentation", "Share of the steps spent on data")
    row(f"{result['images_per_second']:.1f} images/s", f"{result['data_share']:.1%} (target under 10%)")
