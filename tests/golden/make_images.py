"""Writes images/: one picture in every format and orientation.

scripts/setup peers && .env/peers/bin/python tests/golden/make_images.py
"""

from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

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


def write_deep_samples() -> None:
    """Small ones, for the fuzzer to start from."""
    values = np.arange(12).reshape(3, 4) * 300
    Image.fromarray(values.astype(np.uint16)).save(OUT / "deep.png")
    Image.fromarray(values.astype(np.uint16)).save(OUT / "deep.tiff")
    Image.fromarray(values.astype(np.float32)).save(OUT / "deep_float.tiff")
    Image.new("RGBX", (4, 3), "red").save(OUT / "deep_bands.tiff")


if __name__ == "__main__":
    pillow_heif.register_heif_opener()
    OUT.mkdir(exist_ok=True)
    write_samples()
    write_deep_samples()
