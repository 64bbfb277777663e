"""Holds what vit writes to the programs that will read it. scripts/test runs this after the C++ tests."""

import json
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
FAMILIES = ROOT / "tests" / "golden" / "families"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = ['<img src=x onerror="alert(1)">', "a&b' {{ title }}", "汽车"]
TINY = "model: {image_size: 32, patch_size: 8, embed_dim: 32, depth: 2, num_heads: 2}\ntrain: {lr: 3e-3, log_steps: 3}"

Vit = Callable[..., list[Any]]


@pytest.fixture
def vit(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Vit:
    """Runs the program in an empty working folder that has a tiny.yaml, and gives its lines of JSON."""
    monkeypatch.chdir(tmp_path)
    Path("tiny.yaml").write_text(TINY)

    def run(*arguments: object, precision: str = "fp32") -> list[Any]:
        command = [str(ROOT / "build" / "vit"), *map(str, arguments), "--json", "--precision", precision]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]

    return run


def make_photos(classes: list[str], per_class: int) -> list[Path]:
    """Smooth pictures of many shapes in photos/, each class with a cast of its own."""
    random = np.random.default_rng(0)
    paths = []
    for name in classes:
        cast = random.integers(0, 128, 3)
        Path("photos", name).mkdir(parents=True)
        for index in range(per_class):
            paths.append(Path("photos", name, f"{index}.png"))
            coarse = Image.fromarray((random.integers(0, 128, (5, 5, 3)) + cast).astype(np.uint8))
            coarse.resize(tuple(random.integers(40, 100, 2))).save(paths[-1])
    return paths


def train_task(vit: Vit, task: str) -> list[Path]:
    """A model of the default recipe in runs/latest, and its photos."""
    paths = make_photos(["10", "20", "40"], 80)
    Path("list.csv").write_text("".join(f"{path},{path.parent.name}\n" for path in paths))
    recall = [] if task == "regression" else ["--recall", "20=0.6"]
    vit("train", "list.csv", "--task", task, "--pretrained", FAMILIES / "hf_dinov2_registers", *recall)
    return paths
