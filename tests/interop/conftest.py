"""Holds what vit writes to the programs that will read it. scripts/test runs this after the C++ tests."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
FAMILIES = ROOT / "tests" / "golden" / "families"
TINY = "model: {image_size: 32, patch_size: 8, embed_dim: 32, depth: 2, num_heads: 2}\ntrain: {lr: 3e-3, log_steps: 3}"

Vit = Callable[..., list[Any]]


@pytest.fixture
def vit(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Vit:
    """Runs the program in an empty working folder that has a tiny.yaml, and gives its lines of JSON."""
    monkeypatch.chdir(tmp_path)
    Path("tiny.yaml").write_text(TINY)

    def run(*arguments: object) -> list[Any]:
        command = [str(ROOT / "build" / "vit"), *map(str, arguments), "--json", "--precision", "fp32"]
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
