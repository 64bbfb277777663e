"""Runs an exported model with ONNX Runtime, following only what the file says: predict_onnx.py MODEL.onnx IMAGE..."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def resized(image: Image.Image, width: int, height: int, method: Image.Resampling) -> Image.Image:
    """Across, then down, as vit does. Left to itself, Pillow 13 takes tall pictures down first and rounds otherwise."""
    return image.resize((width, image.height), method).resize((width, height), method)


def as_levels(image: Image.Image, rule: dict[str, str]) -> Image.Image:
    """Pillow keeps more than 8 bits for grey pictures only. Deep colour, and `bands`, need another reader."""
    if not image.mode.startswith(("I", "F")):
        return image
    low, high = json.loads(rule["range"]) or (0, 65535)
    levels = (np.asarray(image, np.float64) - low) * 255 / (high - low)
    return Image.fromarray(np.floor(levels.clip(0, 255) + 0.5).astype(np.uint8))


def prepare(path: Path, rule: dict[str, str]) -> Any:
    colour = tuple(json.loads(rule["pad_colour"]))
    side, method = int(rule["resize_to"]), Image.Resampling[rule["interpolation"].upper()]
    upright = as_levels(ImageOps.exif_transpose(Image.open(path)), rule).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", upright.size, (int(rule["background"]),) * 3), upright)
    image = image.convert("RGB" if len(colour) == 3 else "L")
    shorter, longer = sorted(image.size)
    if rule["resize"] == "squash":
        image = resized(image, side, side, method)
    elif rule["resize"] == "crop":
        image = resized(image, image.width * side // shorter, image.height * side // shorter, method)
    else:
        width, height = (max(1, (length * side + longer // 2) // longer) for length in image.size)
        inner = resized(image, width, height, method)
        image = Image.new(image.mode, (side, side), colour)
        image.paste(inner, [(side - length) // 2 for length in inner.size])
    size = int(rule["image_size"])
    left, top = ((n - size) // 2 if rule["crop_rounding"] == "down" else round((n - size) / 2) for n in image.size)
    return np.atleast_3d(image.crop((left, top, left + size, top + size)))


def predict(model: Path, paths: list[Path]) -> list[dict[str, float]]:
    """Each picture's probabilities, by class."""
    session = onnxruntime.InferenceSession(model)
    rule = session.get_modelmeta().custom_metadata_map
    (probabilities,) = session.run(None, {"pixels": np.stack([prepare(path, rule) for path in paths])})
    return [dict(zip(json.loads(rule["classes"]), row.tolist(), strict=True)) for row in probabilities]


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for answer in predict(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]):
        print(*max(answer.items(), key=lambda item: item[1]), sep="\t")
