"""Writes images/: one picture in every format and orientation, and what Pillow shows for the real format samples.

scripts/setup peers && .env/peers/bin/python tests/golden/make_images.py "$VIT_TEST_DATA/formats"
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

OUT = Path(__file__).parent / "images"
T = Image.Transpose
# What is stored, so that applying each orientation gives the upright picture.
STORED = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}
RARITIES = ("rle", "plain")


def write_samples() -> None:
    corners = np.array([[[220, 30, 30], [30, 200, 30]], [[30, 30, 220], [230, 230, 40]]], dtype=np.uint8)
    upright = Image.fromarray(corners).resize((96, 64), Image.Resampling.NEAREST)
    for suffix in ("bmp", "gif", "ppm"):
        upright.save(OUT / f"1.{suffix}")
    for orientation in range(1, 9):
        stored = upright.transpose(STORED[orientation]) if orientation > 1 else upright
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        for suffix in ("jpg", "png", "webp", "avif", "heic"):
            stored.save(OUT / f"{orientation}.{suffix}", exif=exif.tobytes(), quality=90)
        stored.save(
            OUT / f"{orientation}.tiff", tiffinfo={ExifTags.Base.Orientation: orientation}, compression="tiff_lzw"
        )


def as_shown(path: Path) -> Any:
    """Upright, scaled to 8 bits and on white."""
    image = ImageOps.exif_transpose(Image.open(path))
    hidden = image.info.get("transparency")
    if image.mode.startswith("I"):
        levels = np.asarray(image)
        image = Image.fromarray(np.where(levels == hidden, 255, np.round(levels / 257)).astype(np.uint8))
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")))[..., :3]


def fingerprint(pixels: Any) -> str:
    height, width, _ = pixels.shape
    cells = (np.arange(height) * 4 // height)[:, None] * 4 + np.arange(width) * 4 // width
    means = [pixels[cells == cell].mean(0) if (cells == cell).any() else np.zeros(3) for cell in range(16)]
    return f"{width}x{height}\t{np.round(means).astype(np.uint8).tobytes().hex()}"


def write_fingerprints(formats: Path) -> None:
    with (OUT / "pillow.tsv").open("w") as out:
        for path in sorted(path for path in formats.glob("*/*") if path.parent.name != "licences"):
            try:
                record = [] if any(word in path.name for word in RARITIES) else [fingerprint(as_shown(path))]
            except OSError:
                record = []
            print(path.relative_to(formats), *record, sep="\t", file=out)


if __name__ == "__main__":
    pillow_heif.register_heif_opener()
    OUT.mkdir(exist_ok=True)
    write_samples()
    write_fingerprints(Path(sys.argv[1]))
