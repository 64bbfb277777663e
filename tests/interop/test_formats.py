import io
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image, ImageOps

FORMATS = Path(os.environ.get("VIT_TEST_DATA", "/nowhere")) / "formats"
FILES = sorted(path for path in FORMATS.glob("*/*") if path.parent.name != "licences")
RARITIES = ("rle", "plain")  # Run-length BMP, and text PNM.


def as_shown(path: Path) -> Any:
    """Upright, scaled to 8 bits and on white."""
    image = ImageOps.exif_transpose(Image.open(path))
    hidden = image.info.get("transparency")
    if image.mode.startswith("I"):
        levels = np.asarray(image)
        image = Image.fromarray(np.where(levels == hidden, 255, np.round(levels / 257)).astype(np.uint8))
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")))[..., :3]


@pytest.mark.parametrize("path", FILES, ids=[path.name for path in FILES])
def test_every_pixel_is_as_pillow_shows_it(path: Path) -> None:
    ours = subprocess.run([ROOT / "build" / "decode_image", path], capture_output=True)
    assert ours.returncode == 0 or (ours.returncode == 1 and ours.stderr)
    try:
        expected = as_shown(path)
    except OSError:
        pytest.skip("Pillow cannot read it, so there is nothing to compare with")
    if ours.returncode == 1 and any(word in path.name for word in RARITIES):
        pytest.skip("a variant that vit refuses, as the manual says")
    assert ours.returncode == 0, ours.stderr
    actual = np.asarray(Image.open(io.BytesIO(ours.stdout)))
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).max() <= 1
