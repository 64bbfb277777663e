import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image

from predict_onnx import resized

SIZES = [
    ((640, 480), (224, 224)),
    ((120, 120), (168, 168)),
    ((83, 71), (64, 64)),
    ((56, 97), (32, 32)),
    ((300, 17), (31, 17)),
    ((33, 500), (33, 20)),
    ((5, 3), (50, 47)),
    ((1, 1), (9, 4)),
    ((1000, 9), (2, 1)),
]


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("before", "after"), SIZES)
def test_every_pixel_is_as_pillow_resizes_it(
    tmp_path: Path, before: tuple[int, int], after: tuple[int, int], interpolation: str, mode: str
) -> None:
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (before[1], before[0], 3), dtype=np.uint8))
    image.save(tmp_path / "noise.ppm")
    command = [ROOT / "build" / "decode_image", tmp_path / "noise.ppm", *after, interpolation]
    ours = subprocess.check_output([*map(str, command), *(["grey"] if mode == "L" else [])])
    expected = resized(image.convert(mode), *after, Image.Resampling[interpolation.upper()])
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(ours))), np.asarray(expected))
